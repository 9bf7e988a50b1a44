# Recursion, sorting, strings and folds, in about equal parts. It has no objects, whose hashes differ from run to run.
def fib: if . < 2 then . else (. - 1 | fib) + (. - 2 | fib) end;
def words: [range(48000) | . * 7919 % 48017 | "\(.)-\(. % 97)"];
[
  (25 | fib),
  (words | sort | map(split("-") | .[1] | tonumber) | add),
  (words | group_by(length) | map(length)),
  (reduce range(240000) as $i (0; (. * 31 + $i) % 1000003))
]
