//! Runs spans for callgrind to count. Usage: instructions off|calls|counts SPANS OUTPUT

#[unsafe(no_mangle)]
#[inline(never)]
fn counted_spans(count: u64) {
    spans(count);
}

#[inline(never)]
fn spans(count: u64) {
    for _ in 0..count {
        let _span = ringtrace::span!("span");
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, options, count, output] = &std::env::args().collect::<Vec<String>>()[..] else {
        return Err("usage: instructions off|calls|counts SPANS OUTPUT".into());
    };
    let count = count.parse()?;
    let start = || ringtrace::Session::builder().options(options).output(output).start();
    let session = (options != "off").then(start).transpose()?;
    // The first span registers its site and its thread.
    spans(std::hint::black_box(1));
    counted_spans(std::hint::black_box(count));
    if let Some(session) = session {
        assert_eq!(session.finish()?.events(), 2 * (count + 1));
    }
    Ok(())
}
