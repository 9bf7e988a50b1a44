#!/bin/sh
# The cases of scripts/check-programs.sh, which runs one at a time in an empty folder.
# Each prints the same at every run. PORT is a free port, and SERVERS holds the unpacked servers.
# shellcheck disable=SC2016,SC2317
set -eu
export LANG=C.UTF-8 LC_ALL=C.UTF-8 HOME="$PWD" TZ=UTC

numbers() { seq 1 "${1:-20000}"; }

# serve COMMAND... starts a server in the background. It is ended by its id, whatever happens.
serve() {
    "$@" >server.log 2>&1 &
    server=$!
    trap 'kill "$server" 2>/dev/null; cat server.log' EXIT
    trap 'exit 1' TERM
}

# Waits for the server to end by itself, and fails if it failed.
server_ends() {
    wait "$server"
    trap - EXIT
}

# Repeats a command until the server lets it succeed.
when_ready() {
    until "$@" >/dev/null 2>&1; do
        kill -0 "$server"
        sleep 0.1
    done
}

use_servers() {
    # What was installed already has not been unpacked.
    for folder in /usr/sbin /usr/lib/postgresql/*/bin "$SERVERS"/usr/*bin "$SERVERS"/usr/lib/postgresql/*/bin; do
        PATH=$folder:$PATH
    done
    LD_LIBRARY_PATH=$SERVERS/usr/lib/$(uname -m)-linux-gnu
    export LD_LIBRARY_PATH
}

case_pipeline() { yes | head -n 5000 | cat -n | sort -r | sed -n '1,3s/y/n/p'; }
case_missing_file() { ls no-such-file || final_status=$?; }
case_bash() { bash -c 'trap "echo caught" USR1; kill -USR1 $$; cat <(echo "$((6 * 7))"); (exit 3); echo $?'; }
case_zsh() { zsh -fc 'words=(b c a); print ${(o)words}; print $(print inner)'; }
case_busybox() { busybox sh -c 'seq 100 | busybox md5sum'; }
case_sort() { numbers 300000 | sort --parallel=2 -S 4M -r | sha256sum; }
case_grep() { numbers | grep -cE '^(1|2)+3?$'; }
case_gawk() { numbers | gawk '{ sum[$1 % 7] += $1 } END { for (i = 0; i < 7; i++) print sum[i] }'; }
case_find() { mkdir -p a/b && touch a/1 a/b/2 && find a -type f -print0 | sort -z | xargs -0 -n 1 echo; }
case_diff() { numbers 100 >old && sed s/42/x/ old >new && { diff old new || echo "status $?"; }; }
case_tar() { numbers >file && tar czf file.tgz file && tar xzOf file.tgz | cksum; }
case_xz() { numbers 100000 | xz -T 2 --block-size=100k | xz -d | cksum; }
case_zstd() { numbers 100000 | zstd -q -T2 | zstd -qd | cksum; }
case_bzip2() { numbers | bzip2 | bzip2 -d | cksum; }
case_bc() { echo 'scale = 100; 4 * a(1)' | bc -l; }
case_jq() { numbers 2000 | jq -sc 'group_by(. % 3) | map(add)'; }
case_file() { file -bL /bin/sh; }
case_locale() { locale charmap && printf 'caf\351\n' | iconv -f latin1 -t utf-8 && getent passwd root; }
case_openssl() { numbers | openssl enc -aes-128-ctr -K "$(printf %032d 1)" -iv "$(printf %032d 2)" | openssl sha256; }
case_rsync() { mkdir from && numbers >from/file && rsync -a from/ to && cksum to/file; }
case_strace() { strace -qq -o /dev/null -f sh -c 'echo traced; /bin/true'; }
case_gdb() { gdb -nx -q -batch -ex 'print 6 * 7' -ex 'python print(sum(range(100)))'; }
case_lua() { lua5.4 -e 'print(pcall(error, "raised"), coroutine.wrap(function() coroutine.yield(7) end)())'; }
case_tcl() { echo 'puts [exec echo [expr {2 ** 100}]]' | tclsh; }
case_perl() { perl -e 'eval { die "raised\n" }; print $@; $| = 1; fork or exit 3; wait; print $? >> 8, "\n"'; }
case_ruby() { ruby -e 'p 4.times.map { |i| Thread.new { (1..20000).sum { _1 * i } } }.map(&:value), `echo hi`'; }

case_python() {
    /usr/bin/python3 -c '
import multiprocessing, subprocess
with multiprocessing.Pool(2) as pool:
    print(sum(pool.map(abs, range(10000))), subprocess.check_output(["echo", "spawned"]))'
}

case_sqlite() {
    sqlite3 db 'create table t as select value from generate_series(1, 20000); create index i on t(value);
        select count(*), sum(value) from t where value % 3 = 0'
}

case_compiler() {
    printf '#include <cstdio>\nint main() { try { throw 42; } catch (int n) { printf("%%d\\n", n); } }\n' >app.cc
    make -s -j 2 app && ./app
}

case_git() {
    export GIT_AUTHOR_DATE='2000-01-01 00:00' GIT_COMMITTER_DATE='2000-01-01 00:00'
    git init -q -b main repository && cd repository && numbers >file && git add file
    git -c user.name=A -c user.email=a@example.org commit -qm first
    git repack -qd && git log --stat
}

# Its helpers run in a seccomp sandbox.
case_man() {
    printf '.TH PAGE 1\n.SH NAME\npage \\- a caf\303\251 in a sandbox\n' >page.1
    MANWIDTH=60 man -l page.1
}

case_bwrap() {
    bwrap --unshare-all --die-with-parent --bind / / --dev /dev sh -c 'echo "pid $$"; seq 3 | sort -r'
}

case_java() {
    cat >Main.java <<'END'
import java.util.stream.*;

public class Main {
    public static void main(String[] args) throws Exception {
        System.out.println(LongStream.range(0, 2_000_000).parallel().boxed().reduce(0L, Long::sum));
        System.out.println(new ProcessBuilder("false").start().waitFor());
        try { recur(); } catch (StackOverflowError error) { System.out.println("overflow"); }
    }

    static void recur() { recur(); }
}
END
    java -XX:-UsePerfData Main.java
}

case_node() {
    node -e '
const { Worker } = require("worker_threads");
console.log(require("child_process").execSync("echo spawned").toString().trim());
new Worker("require(`worker_threads`).parentPort.postMessage(42)", { eval: true }).on("message", console.log);'
}

case_mono() {
    echo 'class App { static void Main() { System.Console.WriteLine(string.Join(",", 1, 2, 3)); } }' >app.cs
    mcs app.cs && mono app.exe
}

case_redis() {
    use_servers
    serve redis-server --bind 127.0.0.1 --port "$PORT" --save '' --dir "$PWD"
    ask() { redis-cli -h 127.0.0.1 -p "$PORT" "$@"; }
    when_ready ask ping
    numbers 2000 | sed 's/^/rpush list /' | ask | tail -n 1
    ask eval 'return #redis.call("lrange", "list", 0, -1)' 0
    # It forks to save.
    ask bgsave
    when_ready test -s dump.rdb
    ask shutdown nosave
    server_ends
}

case_nginx() {
    use_servers
    numbers >page.txt
    cat >nginx.conf <<END
daemon off; worker_processes 2; pid nginx.pid; events {}
http {
    access_log off; gzip on; gzip_types text/plain;
    $(for kind in client_body proxy fastcgi uwsgi scgi; do echo "${kind}_temp_path $kind;"; done)
    server { listen 127.0.0.1:$PORT; root $PWD; }
}
END
    serve nginx -p "$PWD" -e stderr -c nginx.conf
    get() { curl -q --noproxy '*' -fsS --compressed "http://127.0.0.1:$PORT/page.txt"; }
    when_ready get
    get | cksum
    # It replaces its workers.
    kill -HUP "$server"
    when_ready get
    kill -QUIT "$server"
    server_ends
}

case_postgresql() {
    use_servers
    # The server refuses to run as root.
    as_user=$([ "$(id -u)" != 0 ] || echo runuser -u nobody --)
    $as_user initdb --no-sync --auth=trust --username=owner data >/dev/null
    # shellcheck disable=SC2086
    serve $as_user postgres -D data -h 127.0.0.1 -p "$PORT" -k '' -F
    ask() { psql -X -h 127.0.0.1 -p "$PORT" -U owner -At -d postgres -c "$1"; }
    when_ready ask 'select 1'
    ask 'create table t as select generate_series(1, 20000) n; select count(*), sum(n) from t where n % 3 = 0'
    ask 'select 1 / 0' || echo "status $?"
    kill -INT "$(head -n 1 data/postmaster.pid)"
    server_ends
}

"case_$1"
echo "$1 is done"
exit "${final_status:-0}"
