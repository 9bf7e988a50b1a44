// Refers to a library that is not there, in code that never runs.
using System;

class Derived : Absent {
    void Method() { }
}

class Optional {
    static void Takes(AbsentValue value) {
        Console.WriteLine(value.Number); // runs 0
    }
    static void Main() {
        AppDomain.CurrentDomain.AssemblyResolve += (sender, missing) => {
            Console.Error.WriteLine("asked for " + missing.Name);
            return null;
        };
        Console.WriteLine("done"); // runs 1
    }
}
