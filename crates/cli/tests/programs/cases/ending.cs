// Right answer: Work is called 1000 times and 1000 Item objects are allocated, however the process ends.
// Argument: exit (Environment.Exit on a worker), throw (unhandled on a worker), mainthrow, wait (idle until signalled).
using System;
using System.Threading;
using System.Runtime.CompilerServices;
class Item {}
class P {
    static object keep;
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Work() { keep = new Item(); }
    static void Main(string[] a) {
        for (int i = 0; i < 1000; i++)
            Work();
        if (a[0] == "mainthrow")
            throw new Exception("boom");
        new Thread(() => {
            if (a[0] == "exit")
                Environment.Exit(3);
            if (a[0] == "throw")
                throw new Exception("boom");
        }).Start();
        Thread.Sleep(20000);
    }
}
