// Built twice, with and without SECOND, into assemblies of one shape, so that the second tends to
// get the first one's addresses. Each run calls Visit 11 times and allocates 11 of its own class.
using System.Collections.Generic;
using System.Runtime.CompilerServices;

#if SECOND
namespace Second {
#else
namespace First {
#endif
    struct Token { public int Number; }

    class Guest {
        [MethodImpl(MethodImplOptions.NoInlining)]
        static void Visit(Dictionary<Token, object> seen) { seen[new Token { Number = seen.Count }] = new Guest(); }

        static void Idle() {}

        // An argument says how often to call Idle too.
        static void Main(string[] args) {
            for (int i = args != null && args.Length > 0 ? int.Parse(args[0]) : 0; i > 0; i--) Idle();
            var seen = new Dictionary<Token, object>();
            for (int i = 0; i < 11; i++) Visit(seen);
        }
    }
}
