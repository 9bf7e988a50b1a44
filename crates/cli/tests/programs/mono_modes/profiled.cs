// Main calls Work 7 times. Each calls Leaf 100 times, which makes one Token, and Fail once, which throws.
using System;

class Token { public long Number; }

class Profiled {
    static Token latest;
    static long sum;
    // The loops put these two near the top of the report.
    static void Leaf() { latest = new Token(); for (int i = 0; i < 50000; i++) sum += i; }
    static void Fail() { throw new InvalidOperationException(); }
    static void After() { for (int i = 0; i < 5000000; i++) sum += i; }
    static void Work() {
        for (int i = 0; i < 100; i++)
            Leaf();
        try { Fail(); } catch (InvalidOperationException) { }
        After();
    }

    [System.Runtime.CompilerServices.MethodImpl(System.Runtime.CompilerServices.MethodImplOptions.NoInlining)]
    static long Spin() {
        long total = 0;
        for (long i = 0; i < 300000000; i++)
            total += i ^ total;
        return total;
    }

    static void Main(string[] args) {
        for (int i = 0; i < 7; i++)
            Work();
        Console.WriteLine("done");
        string then = args.Length > 0 ? args[0] : "";
        if (then == "spin")
            Spin();
        if (then == "throw")
            Fail();
        if (then == "exit")
            Environment.Exit(3);
    }
}
