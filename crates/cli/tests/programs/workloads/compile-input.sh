#!/bin/sh
# Prints a C# library of N classes (default 150): input for tracing the C# compiler itself.
#   sh compile-input.sh > Input.cs
#   ringtrace record -- mono -O=-aot /usr/lib/mono/4.5/mcs.exe -t:library Input.cs
echo 'using System; using System.Collections.Generic; using System.Linq; using System.Threading.Tasks;'
for i in $(seq 0 $((${1:-150} - 1))); do
    cat <<END

public class Ledger$i<T> where T : IComparable<T> {
    readonly Dictionary<string, List<T>> rows = new Dictionary<string, List<T>>();
    public void Add(string key, T value) {
        if (!rows.TryGetValue(key, out var list)) rows[key] = list = new List<T>();
        list.Add(value);
    }
    public IEnumerable<T> Above(T floor) {
        foreach (var list in rows.Values)
            foreach (var value in list.Where(v => v.CompareTo(floor) > 0)) yield return value;
    }
    public async Task<string> Describe() {
        await Task.Yield();
        return string.Join(",", rows.OrderBy(r => r.Key).Select(r => \$"{r.Key}:{r.Value.Count + $i}"));
    }
}
END
done
