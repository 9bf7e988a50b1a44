// Makes many short calls in each way that could confuse their counts. The first argument picks one.
using System;
using System.Linq;
using System.Threading;

public class Token {}

public class Visitor : MarshalByRefObject {
    public void Visit() { Adaptive.Steps(10000); }
}

public static class Adaptive {
    static object kept;

    static void Step() {}
    public static void Steps(int count) { for (int i = 0; i < count; i++) Step(); }
    static void Slow() { Thread.Sleep(20); }

    static void Make() { kept = new Token(); }

    static void MayFail(int i) { if (i % 10000 == 9999) throw new FormatException(); }
    static void Pass(int i) { MayFail(i); }
    static void Recover() {}

    static void Main(string[] args) {
        switch (args[0]) {
            case "threads":
                var threads = Enumerable.Range(0, 8).Select(_ => new Thread(() => Steps(50000))).ToList();
                threads.ForEach(thread => thread.Start());
                threads.ForEach(thread => thread.Join());
                Slow();
                break;
            case "objects":
                for (int i = 0; i < 100000; i++) Make();
                break;
            case "exceptions":
                for (int i = 0; i < 200000; i++) try { Pass(i); } catch (FormatException) { Recover(); }
                break;
            case "domains":
                for (int i = 0; i < 3; i++) {
                    var domain = AppDomain.CreateDomain("guest");
                    ((Visitor)domain.CreateInstanceFromAndUnwrap(typeof(Visitor).Assembly.Location, "Visitor")).Visit();
                    foreach (string guest in args.Skip(1)) domain.ExecuteAssembly(guest, new[] { "20000" });
                    AppDomain.Unload(domain);
                }
                break;
            default: throw new ArgumentException(args[0]);
        }
    }
}
