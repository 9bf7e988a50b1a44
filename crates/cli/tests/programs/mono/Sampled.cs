// Programs that a sampler could disturb, or misjudge. The first argument picks one.
using System;
using System.IO;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

public class Resident : MarshalByRefObject {
    public void Start() { Sampled.Sleepers(0); }
}

public static class Sampled {
    static object kept;
    static long sum;

    [DllImport("libc", SetLastError = true)] static extern int poll(IntPtr files, int count, int milliseconds);
    [DllImport("libc")] static extern long clock();

    [MethodImpl(MethodImplOptions.NoInlining)] static void Burn() { for (int i = 0; i < 200000; i++) sum = sum * 3 + i; }
    static void Churn() { for (;;) { kept = new byte[24]; Thread.Yield(); } }

    static Thread InBackground(ThreadStart work) {
        var started = new ManualResetEvent(false);
        var thread = new Thread(() => { started.Set(); work(); }) { IsBackground = true };
        thread.Start();
        started.WaitOne();
        return thread;
    }

    // A mostly idle server: each request takes about half a millisecond, and then the thread waits.
    static void Bursty(int requests) {
        for (int i = 0; i < requests; i++) { Burn(); Thread.Sleep(3); }
    }

    static void Until(int milliseconds, Action work) {
        for (long end = clock() + 1000 * milliseconds; clock() < end;) work();
    }

    // It has so many instructions that two samples in a row seldom share one.
    [MethodImpl(MethodImplOptions.NoInlining)] static void Compute() {
        long x = sum;
        for (int i = 0; i < 200000; i++) {
            x = x * x + 1; x = x * x + 2; x = x * x + 3; x = x * x + 4; x = x * x + 5; x = x * x + 6; x = x * x + 7;
            x = x * x + 1; x = x * x + 2; x = x * x + 3; x = x * x + 4; x = x * x + 5; x = x * x + 6; x = x * x + 7;
        }
        sum = x;
    }

    static void Nothing() {}
    static void Call() { for (int i = 0; i < 100000; i++) Nothing(); }

    static void Compile() {
        var method = new System.Reflection.Emit.DynamicMethod("Made", typeof(int), new[] { typeof(int) });
        var code = method.GetILGenerator();
        code.Emit(System.Reflection.Emit.OpCodes.Ldarg_0);
        for (int i = 0; i < 500; i++) {
            code.Emit(System.Reflection.Emit.OpCodes.Ldarg_0);
            code.Emit(System.Reflection.Emit.OpCodes.Mul);
        }
        code.Emit(System.Reflection.Emit.OpCodes.Ret);
        ((Func<int, int>)method.CreateDelegate(typeof(Func<int, int>)))(1);
    }

    static long Sleeps() {
        var line = File.ReadLines("/proc/thread-self/status").First(text => text.StartsWith("voluntary_ctxt"));
        return long.Parse(line.Split(':')[1]);
    }

    // Waits in both ways while another thread works. Prints what `poll` gave, and how often the thread went to sleep.
    static void Sleeper() {
        InBackground(() => { for (;;) Burn(); });
        Sleeps();
        long before = Sleeps();
        int result = poll(IntPtr.Zero, 0, 300);
        Thread.Sleep(300);
        Console.WriteLine(result + " " + (Sleeps() - before));
    }

    // Mono aborts the threads that are left at the end, and those of a domain that is unloaded.
    public static void Sleepers(int milliseconds) {
        for (int i = 0; i < 50; i++) InBackground(() => Thread.Sleep(-1));
        Thread.Sleep(milliseconds);
    }

    static void Abort(int threads) {
        for (int i = 0; i < threads; i++) {
            var thread = InBackground(Churn);
            thread.Abort();
            thread.Join();
        }
    }

    static void Unload(int domains) {
        for (int i = 0; i < domains; i++) {
            var domain = AppDomain.CreateDomain("guest");
            ((Resident)domain.CreateInstanceAndUnwrap(typeof(Resident).Assembly.FullName, "Resident")).Start();
            AppDomain.Unload(domain);
        }
    }

    static void Main(string[] args) {
        int count = args.Length > 1 ? int.Parse(args[1]) : 0;
        switch (args[0]) {
            case "abort": Abort(count); break;
            case "bursty": Bursty(count); break;
            case "call": Until(count, Call); break;
            case "compile": Until(count, Compile); break;
            case "compute": InBackground(() => Until(count, Compute)).Join(); break;
            case "exit": Sleepers(count); break;
            case "sleeper": Sleeper(); break;
            case "unload": Unload(count); break;
            default: throw new ArgumentException(args[0]);
        }
    }
}
