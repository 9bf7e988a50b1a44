// Tests for nunit-console. `Handles` serves 100 requests, which allocate one Reply each, or with -d:EXTRA two.
using System.Threading.Tasks;
using NUnit.Framework;

public class Reply {}

[TestFixture]
public class Suite {
    static object kept;

    static void Serve() {
        kept = new Reply();
#if EXTRA
        kept = new Reply();
#endif
    }

    [Test]
    public void Handles() {
        for (int request = 0; request < 100; request++)
            Serve();
        Assert.IsNotNull(kept);
    }

    static async Task<int> Soon() {
        await Task.Delay(3);
        return 7;
    }

    [Test]
    public void Waits() {
        Assert.AreEqual(7, Soon().Result);
    }
}
