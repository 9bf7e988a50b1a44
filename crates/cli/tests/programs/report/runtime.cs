// Right answer: 30 FormatException from Parse and 12 Oops from Fail; 3 major collections inside Collect;
// at least 5 contentions for a Gate in Pass; a domain named "plugin" that is unloaded.
using System;
using System.Runtime.CompilerServices;
using System.Threading;

class Oops : Exception {}
class Gate {}

class P {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Parse() { throw new FormatException(); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Fail() { throw new Oops(); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Collect() { GC.Collect(); }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Pass(Gate gate) { lock (gate) {} }

    static void Contend() {
        var gate = new Gate();
        var thread = new Thread(() => Pass(gate)) { Name = "visitor" };
        lock (gate) {
            thread.Start();
            while ((thread.ThreadState & ThreadState.WaitSleepJoin) == 0)
                Thread.Sleep(1);
        }
        thread.Join();
    }

    static void Main() {
        for (int i = 0; i < 30; i++)
            try { Parse(); } catch (FormatException) {}
        for (int i = 0; i < 12; i++)
            try { Fail(); } catch (Oops) {}
        for (int i = 0; i < 3; i++)
            Collect();
        for (int i = 0; i < 5; i++)
            Contend();
        AppDomain.Unload(AppDomain.CreateDomain("plugin"));
    }
}
