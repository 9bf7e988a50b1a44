// Each method of Probe is called once, with values that the test knows.
using System;
using System.Collections.Generic;

enum Color : short { Red = 1, Green = -2 }
struct Point {
    public int X; public double Y;
    public Point(int x, double y) { X = x; Y = y; }
    public int ProbeShift(int by) { return X + by; }
}
struct Named { public string Name; public Point At; public Color Tint { get; set; } }
struct Large { public long A, B, C, D, E, F, G, H, I; }

unsafe class Probe {
    static int Integers(sbyte a, byte b, short c, ushort d, int e, uint f, long g, ulong h) { return e - 1; }
    static double Others(bool a, char b, float c, double d, decimal e, IntPtr f, int* g) { return d * 2; }
    static float Single(float a) { return a / 2; }
    static Color Enums(Color known, Color unknown) { return Color.Red; }
    static string Strings(string plain, string missing, string odd, string lengthy) { return plain + "!"; }
    static Point Structs(Point small, Named nested, Large large, int? maybe) { return new Point(small.X + 1, 0.25); }
    static Named Nested(Named value) { return value; }
    static void References(ref int counter, out string text, ref Point point) { counter++; text = "set"; point.X = 9; }
    static void Nowhere(ref int missing) {}
    object Objects(object boxed, int[] array, List<string> list) { return this; }
    static T Shared<T>(T value) { return value; }
    static int Reassigns(int a) { a *= 3; int doubled = a * 2; string word = "w" + a; return doubled + word.Length; }
    static int Locals<T>(T given) {
        T copy = given; long wide = 5; double half = 1.5; bool yes = true; Color tint = Color.Green;
        var point = new Point { X = 1, Y = 2 }; var array = new int[1]; List<int> none = null; string word = "w" + copy;
        int constant = 4;
        return constant > 0 && yes && none == null ? (int)(wide + half) + (int)tint + point.X + array.Length + word.Length : 0;
    }
    static void Throws(int code) { throw new InvalidOperationException(); }

    static void Main() {
        Integers(-1, 255, -300, 65535, int.MinValue + 1, uint.MaxValue, long.MinValue, ulong.MaxValue);
        Others(true, '\n', 1.5f, -0.1, -12.050m, (IntPtr)(-7), (int*)0x1230);
        Single(5);
        Enums(Color.Green, (Color)(-5));
        Strings("héllo", null, "a\"b\\\u001b\ud800", new string('x', 5000));
        var named = new Named { Name = "n", At = new Point { X = 1, Y = 2 }, Tint = Color.Red };
        Structs(new Point { X = 3, Y = 4.5 }, named, new Large(), 8);
        Nested(named);
        int counter = 41; string text; var point = new Point { X = 5, Y = 6 };
        References(ref counter, out text, ref point);
        Nowhere(ref *(int*)8);
        new Probe().Objects(1, new int[2], new List<string>());
        Shared("shared");
        Shared(77L);
        point.ProbeShift(2);
        Locals((byte)3);
        try { Throws(13); } catch (InvalidOperationException) {}
        Console.WriteLine(Reassigns(7));
    }
}
