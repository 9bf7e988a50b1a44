// Each of 100 calls of Request calls Step 20 times and makes one Row.
// -d:CALLS makes that 21 calls, -d:ALLOC adds a Row, -d:THROW throws once for each request,
// and -d:SLOW makes one call of Step loop 100 million times.
using System;

class Row {
    public long Value;
}

static class App {
#if CALLS
    const int Steps = 21;
#else
    const int Steps = 20;
#endif
    static Row last;
    static long sum;

    static void Step(int i) {
        sum += i;
#if SLOW
        if (i == 99 * Steps)
            for (long n = 0; n < 100000000; n++)
                sum = sum * 3 + n;
#endif
    }

    static void Request(int id) {
        for (int i = 0; i < Steps; i++)
            Step(id * Steps + i);
        last = new Row();
#if ALLOC
        last = new Row();
#endif
#if THROW
        try { throw new FormatException(); } catch (FormatException) { }
#endif
        last.Value = sum;
    }

    static void Main() {
        for (int i = 0; i < 100; i++)
            Request(i);
    }
}
