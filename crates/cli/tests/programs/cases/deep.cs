// Right answer: Down is called 501 times, Leaf 1000 times; Leaf allocates 1000 Item objects.
using System.Runtime.CompilerServices;
class Item {}
class P {
    static object keep;
    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Leaf() { keep = new Item(); }
    [MethodImpl(MethodImplOptions.NoInlining)]
    static int Down(int n) {
        if (n > 0)
            return Down(n - 1) + 1;
        for (int i = 0; i < 1000; i++)
            Leaf();
        return 0;
    }
    static void Main() { Down(500); }
}
