// Uses methods of every shape that a profile can or cannot name, in the order of Main.
// The first argument picks the ending, or what else happens before it.
using System;
using System.IO;
using System.Reflection.Emit;
using System.Runtime.InteropServices;
using System.Threading;
using static System.Runtime.CompilerServices.MethodImplOptions;
using Impl = System.Runtime.CompilerServices.MethodImplAttribute;

namespace N {
    struct V { public int X; }

    class A {
        public class B {
            public class C { [Impl(NoInlining)] public static void Deep() {} }
        }
    }

    class G<T> { [Impl(NoInlining)] public static void Of(T value) {} }

    struct Pair<T> { public T First; }

    class Größe { [Impl(NoInlining)] public static void Maß(ref string text, int[,] grid) {} }
}

class Decoy { [Impl(NoInlining)] public static void Second() {} }

class Shapes {
    [Impl(NoInlining)] static void First() {}
    [Impl(NoInlining)] static void Second() {}
    [Impl(NoInlining)] static void Last() {}
    [Impl(NoInlining)] static void Never() {}
    [Impl(NoInlining)] static void Generic<T>(T value) {}

    static unsafe void Receive(ref byte first, int length, string path) {
        var bytes = new byte[length];
        fixed (byte* start = &first)
            Marshal.Copy((IntPtr)start, bytes, 0, length);
        GC.Collect();
        File.WriteAllBytes(path + ".part", bytes);
        File.Move(path + ".part", path);
    }

    static void Refuse(ref byte first, int length, string path) { throw new IOException(); }

    static void Main(string[] args) {
        First();
        Decoy.Second();
        N.A.B.C.Deep();
        Second();
        First();
        N.G<N.V>.Of(new N.V());
        Generic(new N.V());
        N.G<N.Pair<int[]>>.Of(new N.Pair<int[]>());
        string text = null;
        N.Größe.Maß(ref text, null);
        var emitted = new DynamicMethod("Emitted", typeof(void), null);
        emitted.GetILGenerator().Emit(OpCodes.Ret);
        emitted.Invoke(null, null);

        string what = args.Length > 0 ? args[0] : "";
        if (what == "wait") {
            Console.WriteLine("waiting");
            while (!File.Exists(args[1]))
                Thread.Sleep(10);
        } else if (what == "unload") {
            var domain = AppDomain.CreateDomain("guest");
            domain.ExecuteAssembly(args[1]);
            AppDomain.Unload(domain);
        }
        Last();
        if (what == "throw")
            throw new InvalidOperationException();
        if (what == "exit") {
            new Thread(() => Environment.Exit(3)).Start();
            Thread.Sleep(Timeout.Infinite);
        }
    }
}
