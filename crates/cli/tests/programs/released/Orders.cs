// The program behind the released baseline of Mono. It may not change.
//
// Each of 100 calls of Order calls Price 20 times and keeps one Row, and every tenth throws once.
// The argument `calls` makes that 21 calls, `alloc` adds a Row, and `throw` makes every call throw.
using System;

class Row {
    public Row Next;
}

class Refusal : Exception {}

class Box<T> {
    public static T Same(T value) { return value; }
}

static class Orders {
    static string variant;
    static Row rows;

    static int Price(int item) { return item * 2; }

    static void Order(int id) {
        for (int i = 0; i < (variant == "calls" ? 21 : 20); i++)
            Price(i);
        rows = new Row { Next = rows };
        if (variant == "alloc")
            rows = new Row { Next = rows };
        if (id % 10 == 0 || variant == "throw")
            try { throw new Refusal(); } catch (Refusal) {}
    }

    static void Main(string[] arguments) {
        variant = arguments[0];
        for (int id = 0; id < 100; id++) {
            Order(Box<int>.Same(id));
            if (id % 50 == 49)
                GC.Collect();
        }
    }

    // For the AOT profiler's `send-to-method`.
    static void Receive(ref byte first, int length, string argument) {}
}
