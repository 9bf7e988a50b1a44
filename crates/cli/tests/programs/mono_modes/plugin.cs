// Runs in a domain of its own, twice. "runs N" after a statement says how often it runs in all.
class Plugin {
    struct Item { public int Number; }
    static T Same<T>(T value) {
        return value; // runs 10
    }
    static int Unused(System.Xml.XmlReader notLoadedYet) {
        return 1; // runs 0
    }
    static void Main() {
        for (int i = 0; i < 5; i++)
            Same(new Item { Number = i }); // runs 10
    }
}
