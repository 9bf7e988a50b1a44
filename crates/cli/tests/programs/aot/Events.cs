// Raises every kind of event that Mono's log profiler has. Each of 3 threads calls Step 200 times,
// and each Step allocates a Knoten; Fail throws 7 times; one lock is contended.
using System;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

class Knoten { public Knoten Next; }
class Mortal { ~Mortal() {} }
class FehlerException : Exception {}

class Events {
    static readonly object gate = new object();
    static Knoten[] kept = new Knoten[600];

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Step(int slot) { kept[slot] = new Knoten { Next = kept[0] }; }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Fail() { throw new FehlerException(); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static long Spin() {
        long sum = 0;
        for (int i = 0; i < 100000000; i++)
            sum += i ^ sum;
        return sum;
    }

    static void Contend() {
        var waiter = new Thread(() => { lock (gate) {} }) { Name = "waiter" };
        lock (gate) {
            waiter.Start();
            while ((waiter.ThreadState & ThreadState.WaitSleepJoin) == 0)
                Thread.Sleep(1);
        }
        waiter.Join();
    }

    static void Main() {
        var threads = new Thread[3];
        for (int t = 0; t < threads.Length; t++) {
            int first = t * 200;
            threads[t] = new Thread(() => {
                for (int i = 0; i < 200; i++) {
                    Step(first + i);
                    if (i % 50 == 0)
                        GC.Collect(0);
                }
            }) { Name = "Größe " + t };
            threads[t].Start();
        }
        foreach (var thread in threads)
            thread.Join();
        for (int i = 0; i < 7; i++)
            try { Fail(); } catch (FehlerException) {} finally { new Mortal(); }
        GCHandle.Alloc(new byte[8], GCHandleType.Pinned).Free();
        Contend();
        AppDomain.Unload(AppDomain.CreateDomain("guest"));
        Spin();
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }
}
