// Serves one command for each line of its input, and answers with a line.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Runtime.CompilerServices;

class Order { public long a, b; }

static class Service {
    static readonly List<Order> kept = new List<Order>(100000);
    static long state = 1;

    [MethodImpl(MethodImplOptions.NoInlining)] static void Step() { state = state * 3 + 1; }
    [MethodImpl(MethodImplOptions.NoInlining)] static void Keep() { kept.Add(new Order()); }
    [MethodImpl(MethodImplOptions.NoInlining)] static void Fail() { throw new TimeoutException(); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Spin(int ms) {
        for (var watch = Stopwatch.StartNew(); watch.ElapsedMilliseconds < ms;)
            for (int index = 0; index < 100000; index++) state = state * 5 + 1;
    }

    static void Main() {
        Console.WriteLine("ready");
        for (string line; (line = Console.ReadLine()) != null; Console.WriteLine("done")) {
            var words = line.Split(' ');
            int number = int.Parse(words[1]);
            if (words[0] == "spin") Spin(number);
            for (int index = 0; index < number; index++) {
                if (words[0] == "steps") Step();
                if (words[0] == "keep") Keep();
                if (words[0] == "collect") GC.Collect();
                if (words[0] == "throw") try { Fail(); } catch (TimeoutException) {}
            }
        }
        Console.WriteLine("ok");
    }
}
