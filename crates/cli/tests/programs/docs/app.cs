// Stands for the reader's program in the examples of the docs.
class App {
    static object kept;

    static void Handle(int id) {
        kept = new byte[id];
    }

    static void Main() {
        for (int id = 0; id < 100; id++)
            Handle(id);
        System.GC.Collect();
    }
}
