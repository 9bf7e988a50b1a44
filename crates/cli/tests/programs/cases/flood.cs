// Right answer: Work is called N times (first argument), prints "done" and exits 0.
// A full disk must be reported; a slow reader must not make memory grow without bound.
using System;
using System.Runtime.CompilerServices;
class P {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Work() {}
    static void Main(string[] a) {
        int n = int.Parse(a[0]);
        for (int i = 0; i < n; i++)
            Work();
        Console.WriteLine("done");
    }
}
