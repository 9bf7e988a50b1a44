// Right answer: Ping 21 calls, Pong 20 calls; the inclusive time of each is about 200 ms, never more than Main.
using System.Threading;
using System.Runtime.CompilerServices;
class P {
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Ping(int n) {
        if (n == 0) {
            Thread.Sleep(200);
            return 0;
        }
        return Pong(n - 1) + 1;
    }
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Pong(int n) { return Ping(n - 1) + 1; }
    static void Main() { Ping(40); }
}
