// One scenario for each kind of event. The first argument picks it; comments give the right answers.
using System;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

class Item {}
class Größe { [MethodImpl(MethodImplOptions.NoInlining)] public static void Mäßig_日本() {} }
class Oops : Exception {}
class Mortal { public static int Finalized; ~Mortal() { Finalized++; } }
class Gate {}

static class Events {
    const MethodImplOptions Whole = MethodImplOptions.NoInlining;
    static object keep;

    [MethodImpl(Whole)] static void Work() { keep = new Item(); }
    [MethodImpl(Whole)] static void Fail() { throw new Oops(); }

    // 30 throws, 30 catches, and 40 finally blocks, of which 10 run without an exception.
    static void Exceptions() {
        for (int i = 0; i < 40; i++) {
            try {
                try { if (i >= 10) Fail(); } finally { Work(); }
            } catch (Oops) {}
        }
    }

    // 5 contentions on a Gate, all of which time out.
    static void Monitors() {
        var gate = new Gate();
        lock (gate) {
            var rival = new Thread(() => { for (int i = 0; i < 5; i++) Monitor.TryEnter(gate, 20); });
            rival.Start();
            rival.Join();
        }
    }

    // 17 pinned handles are made, and 12 of them freed.
    static void Handles() {
        for (int i = 0; i < 17; i++) {
            var handle = GCHandle.Alloc(new byte[8], GCHandleType.Pinned);
            if (i < 12) handle.Free();
        }
    }

    // 25 Mortal objects are finalized. They are made on a thread of their own, so no stack pins one.
    static void Finalizers() {
        var maker = new Thread(() => { for (int i = 0; i < 25; i++) new Mortal(); });
        maker.Start();
        maker.Join();
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    // 6 major collections, with 100 more Item objects alive at each.
    static void Collections() {
        var items = new Item[600];
        for (int i = 0; i < items.Length; i++) {
            items[i] = new Item();
            if (i % 100 == 99) GC.Collect();
        }
        keep = items;
    }

    // Work is called 2000 times, once on each of as many threads.
    static void Threads() {
        for (int round = 0; round < 100; round++) {
            var threads = new Thread[20];
            for (int i = 0; i < threads.Length; i++)
                (threads[i] = new Thread(Work, 256 << 10) { Name = "wörker " + (round * 20 + i) }).Start();
            foreach (var thread in threads) thread.Join();
        }
    }

    // Work is called 300 times.
    static void Pool() {
        var done = new CountdownEvent(300);
        for (int i = 0; i < 300; i++)
            ThreadPool.QueueUserWorkItem(_ => { Work(); done.Signal(); });
        done.Wait();
    }

    // Made0 to Made19 are called 1 to 20 times, and each is garbage before the next is made.
    static void Dynamic() {
        for (int i = 0; i < 20; i++) {
            var method = new DynamicMethod("Made" + i, typeof(void), Type.EmptyTypes);
            method.GetILGenerator().Emit(OpCodes.Ret);
            var call = (Action)method.CreateDelegate(typeof(Action));
            for (int n = 0; n <= i; n++) call();
            GC.Collect();
            GC.WaitForPendingFinalizers();
        }
    }

    // Three domains come and go. Each loads the next of the assemblies named, and runs it.
    static void Domains(string[] args) {
        for (int i = 0; i < 3; i++) {
            var domain = AppDomain.CreateDomain("guest " + i);
            domain.ExecuteAssembly(args[1 + i % (args.Length - 1)]);
            AppDomain.Unload(domain);
            GC.Collect();
        }
    }

    delegate IntPtr Start(IntPtr argument);
    [DllImport("libpthread.so.0")] static extern int pthread_create(out IntPtr thread, IntPtr attributes, Start start, IntPtr argument);
    [DllImport("libpthread.so.0")] static extern int pthread_join(IntPtr thread, IntPtr result);
    static IntPtr CalledBack(IntPtr argument) { Work(); return argument; }

    // CalledBack and Work are called 15 times, each on a thread that native code made.
    static void Native() {
        Start start = CalledBack;
        for (int i = 0; i < 15; i++) {
            pthread_create(out var thread, IntPtr.Zero, start, IntPtr.Zero);
            pthread_join(thread, IntPtr.Zero);
        }
        GC.KeepAlive(start);
    }

    // The C library calls Compare back 15 times, on this thread: once for each pair that it sorts.
    delegate int Order(IntPtr a, IntPtr b);
    [DllImport("libc")] static extern void qsort(int[] items, IntPtr count, IntPtr size, Order order);
    static int Compare(IntPtr a, IntPtr b) { return 0; }
    static void SortNatively() {
        for (int i = 0; i < 15; i++) qsort(new int[2], (IntPtr)2, (IntPtr)4, Compare);
    }

    // Mäßig_日本 is called 7 times, and 7 Größe objects are allocated.
    static void Names() {
        for (int i = 0; i < 7; i++) { Größe.Mäßig_日本(); keep = new Größe(); }
    }

    // Hop calls Land by a tail call 50 times, and Work is then called 50 times by TailCalls.
    [MethodImpl(Whole)] public static void Land() {}
    static void TailCalls() {
        var method = new DynamicMethod("Hop", typeof(void), Type.EmptyTypes, typeof(Events));
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Tailcall);
        code.Emit(OpCodes.Call, typeof(Events).GetMethod("Land"));
        code.Emit(OpCodes.Ret);
        var hop = (Action)method.CreateDelegate(typeof(Action));
        for (int i = 0; i < 50; i++) { hop(); Work(); }
    }

    // 40 strings are allocated inside the class library, under Pad.
    [MethodImpl(Whole)] static void Pad() { keep = "x".PadLeft(30); }
    static void Library() { for (int i = 0; i < 40; i++) Pad(); }

    // The thread "busy" spends its time in Spin, in the class library under Sort, and in the C
    // library under Clear, while the main thread sleeps.
    [DllImport("libc")] static extern long clock();
    [DllImport("libc")] static extern IntPtr memset(byte[] bytes, int value, IntPtr size);
    [MethodImpl(Whole)] static void Spin() { for (int i = 0; i < 3000000; i++) Mortal.Finalized ^= i; }
    [MethodImpl(Whole)] static void Sort() { Array.Sort(new string[20000], StringComparer.Ordinal); }
    [MethodImpl(Whole)] static void Clear(byte[] bytes) { memset(bytes, 1, (IntPtr)bytes.Length); }
    static void Busy() {
        var bytes = new byte[8 << 20];
        var busy = new Thread(() => {
            foreach (var step in new Action[] { Spin, Sort, () => Clear(bytes) })
                for (long end = clock() + 200000; clock() < end;) step();
        }) { Name = "busy" };
        busy.Start();
        busy.Join();
    }

    // Four threads call Work 20000 times each, under constant collection.
    static void Storm() {
        var threads = new Thread[4];
        for (int i = 0; i < threads.Length; i++) {
            (threads[i] = new Thread(() => {
                for (int n = 1; n <= 20000; n++) {
                    Work();
                    if (n % 1000 == 0) GC.Collect(n % 4000 == 0 ? 1 : 0);
                }
            })).Start();
        }
        foreach (var thread in threads) thread.Join();
    }

    // Holds 123 Item objects until a file named "stop" appears.
    static void Idle() {
        var items = new Item[123];
        for (int i = 0; i < items.Length; i++) items[i] = new Item();
        keep = items;
        Console.WriteLine("ready");
        while (!System.IO.File.Exists("stop")) Thread.Sleep(10);
    }

    static void Main(string[] args) {
        switch (args[0]) {
            case "busy": Busy(); break;
            case "collections": Collections(); break;
            case "domains": Domains(args); break;
            case "dynamic": Dynamic(); break;
            case "exceptions": Exceptions(); break;
            case "finalizers": Finalizers(); break;
            case "handles": Handles(); break;
            case "idle": Idle(); break;
            case "library": Library(); break;
            case "monitors": Monitors(); break;
            case "names": Names(); break;
            case "native": Native(); break;
            case "pool": Pool(); break;
            case "sort": SortNatively(); break;
            case "storm": Storm(); break;
            case "tail": TailCalls(); break;
            case "threads": Threads(); break;
            default: throw new ArgumentException(args[0]);
        }
    }
}
