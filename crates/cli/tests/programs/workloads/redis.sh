# Runs Redis under its own benchmark on loopback. The arguments, if any, go before the server's command.
set -eu
PATH=redis/usr/bin:$PATH LD_LIBRARY_PATH=redis/usr/lib/$(uname -m)-linux-gnu
export LD_LIBRARY_PATH
port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
"$@" redis-server --bind 127.0.0.1 --port "$port" --save '' &
until redis-cli -h 127.0.0.1 -p "$port" ping; do sleep 0.01; done
redis-benchmark -h 127.0.0.1 -p "$port" -n 200000 -t set,get --csv
redis-cli -h 127.0.0.1 -p "$port" shutdown nosave
wait $!
