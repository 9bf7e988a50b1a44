// Allocates and fills a dictionary. Prints the nanoseconds of its quickest round.
using System;
using System.Collections.Generic;
using System.Diagnostics;

class Busy {
    static void Main() {
        var names = new Dictionary<int, string>();
        long least = long.MaxValue;
        for (int round = 0; round < 10; round++) {
            var watch = Stopwatch.StartNew();
            for (int number = 0; number < 200000; number++) names[number & 4095] = number.ToString();
            least = Math.Min(least, watch.Elapsed.Ticks * 100);
        }
        Console.WriteLine(least);
    }
}
