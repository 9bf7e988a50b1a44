// Uses paths as a Windows program would, in a folder that has Data/Config.xml, Data/Sub/Été.txt,
// Data/Plugin.dll, both/a.txt and Both/b.txt. The comments name the lines for the test.
using System;
using System.IO;
using System.Reflection;
using System.Runtime.CompilerServices;

class Paths {
    static void Try(Action action) {
        try { action(); Console.WriteLine("worked"); }
        catch (IOException error) { Console.WriteLine(error.GetType().Name); }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static string Make(string name) {
        return "Data/" + name.ToUpperInvariant(); // made
    }

    static void Main(string[] args) {
        string here = Directory.GetCurrentDirectory();
        for (int i = 0; i < 3; i++)
            Console.WriteLine(File.Exists("Data/config.xml")); // exists
        Try(() => File.ReadAllText("Data/config.xml")); // read
        for (int i = 0; i < 2; i++)
            Try(() => File.OpenRead("data/Config.xml")); // open
        Console.WriteLine(Directory.Exists("DATA")); // folder
        Try(() => Directory.GetFiles("Data/sub")); // list
        Console.WriteLine(new FileInfo(@"Data\Sub\éTÉ.txt").Exists); // backslashes
        Console.WriteLine(File.Exists("C:" + here.Replace('/', '\\') + @"\Data\Config.xml")); // drive
        Console.WriteLine(File.Exists("both/b.txt")); // twin
        Try(() => Assembly.LoadFrom("Data/plugin.dll")); // assembly
        Try(() => File.Delete("Data/Config.XML")); // delete
        Try(() => Directory.SetCurrentDirectory("Data/SUB")); // enter

        string made = Make("config.xml");
        for (int i = 0; i < int.Parse(args[0]); i++)
            i.ToString();
        GC.Collect();
        Console.WriteLine(File.Exists(made)); // first use
        Try(() => File.OpenRead(made)); // second use

        Console.WriteLine(File.Exists("Data/Config.xml"));
        Console.WriteLine(File.Exists("Data/absent.xml"));
        Try(() => File.OpenRead("nowhere/Config.xml"));
        Try(() => File.WriteAllText(Path.GetTempFileName(), File.ReadAllText("Data/Config.xml")));
        if (args.Length > 1)
            File.OpenRead("Data/CONFIG.xml"); // fatal
    }
}
