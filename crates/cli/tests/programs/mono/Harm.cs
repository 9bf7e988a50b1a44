// Programs that a profiler could harm, or lose data of. The first argument picks one.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading;

public class Visitor : MarshalByRefObject {
    static readonly List<string> kept = new List<string>();
    [MethodImpl(MethodImplOptions.NoInlining)] static void Work() {}

    public void Visit(int strings) {
        Work();
        for (int i = 0; i < strings; i++) kept.Add(new string('x', 5));
    }
}

static class Harm {
    [MethodImpl(MethodImplOptions.NoInlining)] static void InParent() {}
    [MethodImpl(MethodImplOptions.NoInlining)] static void InChild() {}

    static void VisitDomain(int strings) {
        var domain = AppDomain.CreateDomain("guest");
        ((Visitor)domain.CreateInstanceAndUnwrap(typeof(Visitor).Assembly.FullName, "Visitor")).Visit(strings);
        AppDomain.Unload(domain);
    }

    // Prints how many weak references lose their live objects after an unload: 0.
    static void Weak() {
        VisitDomain(2000);
        var objects = Enumerable.Range(0, 20000).Select(_ => new object()).ToArray();
        var references = objects.Select(target => new WeakReference(target)).ToArray();
        for (int i = 0; i < 40000; i++) GC.KeepAlive(new string('y', 3));
        Console.WriteLine(Enumerable.Range(0, objects.Length).Count(i => references[i].Target != objects[i]));
    }

    // Four threads end the process at once.
    static void Stampede() {
        InParent();
        var start = new Barrier(4);
        for (int i = 0; i < 4; i++) new Thread(() => { start.SignalAndWait(); throw new Exception(); }).Start();
        Thread.Sleep(Timeout.Infinite);
    }

    // Runs itself again, and prints the child's pid and status.
    static void Parent() {
        InParent();
        var arguments = "\"" + typeof(Harm).Assembly.Location + "\" child";
        var child = Process.Start(new ProcessStartInfo("mono", arguments) { UseShellExecute = false });
        child.WaitForExit();
        Console.WriteLine(child.Id + " " + child.ExitCode);
    }

    struct Wide { long a, b; }

    static void Main(string[] args) {
        switch (args[0]) {
            case "child": InChild(); break;
            // 2^32 + 16 bytes of elements, which are never touched.
            case "huge": GC.KeepAlive(new Wide[(1 << 28) + 1]); break;
            case "parent": Parent(); break;
            // Work is compiled in each of 20 domains.
            case "reload": for (int i = 0; i < 20; i++) VisitDomain(0); break;
            case "stampede": Stampede(); break;
            case "weak": Weak(); break;
            default: throw new ArgumentException(args[0]);
        }
    }
}
