//! Programs that change their user.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{INSTRUMENT, complete_report};
use crate::support::{RINGTRACE, Scratch, calls, run};

#[test]
fn root_puts_the_library_where_every_user_can_load_it() {
    let scratch = Scratch::new();
    let flood = scratch.native("gcc", "cases/flood.c", &[INSTRUMENT]);
    fs::create_dir(scratch.path("home")).unwrap();
    for (name, mode) in [("", 0o755), ("flood", 0o755), ("home", 0o700)] {
        fs::set_permissions(scratch.path(name), Permissions::from_mode(mode)).unwrap();
    }
    // Anyone else can play root in a namespace, but has no second user there. The modes still tell.
    // SAFETY: `geteuid` has no preconditions.
    let (as_root, as_other) = match unsafe { libc::geteuid() } {
        0 => (None, "setpriv --reuid 65534 --regid 65534 --clear-groups"),
        _ => (Some("--map-root-user"), ""),
    };
    let modes = "stat -c %a $LD_PRELOAD ${LD_PRELOAD%/*} ${LD_PRELOAD%/*/*}";
    let program = format!("{flood} 3 && {as_other} {flood} 4 && echo ${{LD_PRELOAD%/*/*}} $({modes})");
    let mut command = scratch.command("unshare");
    command.args(as_root).args(["--mount", "sh", "-c"]);
    command.arg("mount -t tmpfs -o mode=755 none /var/cache && umask 077 && exec \"$@\"");
    command.args(["sh", RINGTRACE, "record", "-q", "--", "sh", "-c", &program]);
    let outcome = run(command.env_remove("XDG_CACHE_HOME").env("HOME", scratch.path("home"))).ok();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("/var/cache/ringtrace 644 755 755\n", ""));
    assert_eq!(calls(&complete_report(&scratch), "work"), 7);
}
