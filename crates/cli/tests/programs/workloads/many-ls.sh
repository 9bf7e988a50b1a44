# 200 short processes in turn.
for _ in $(seq 200); do ls > /dev/null; done
