// Right answer: Churn allocates most (200000 byte[200], all garbage). Subscribe leaks 2000 Session objects,
// each retaining a byte[1000], held by the static event Bus.Tick.
using System;
using System.Runtime.CompilerServices;
static class Bus { public static event Action Tick; }
class Session {
    public byte[] buf = new byte[1000];
    public void On() {}
}
class P {
    static object keep;
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Churn() { keep = new byte[200]; }
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Subscribe() { Bus.Tick += new Session().On; }
    static void Main() {
        for (int i = 0; i < 200000; i++) {
            Churn();
            if (i % 100 == 0)
                Subscribe();
            if (i % 100000 == 99999)
                GC.Collect();
        }
    }
}
