// Runs the program in its argument in two domains, unloading each.
using System;

class Host {
    static void Main(string[] args) {
        for (int i = 0; i < 2; i++) {
            var domain = AppDomain.CreateDomain("plugin");
            domain.ExecuteAssembly(args[0]); // runs 2
            AppDomain.Unload(domain);
            GC.Collect();
        }
        Console.WriteLine("unloaded"); // runs 1
    }
}
