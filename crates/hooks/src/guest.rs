//! The errands of a `record` that attaches. They run on a thread that it has borrowed from the program.

use ringtrace::unstable::attach::{self, Answer, Errand, Place, fact};
use ringtrace::unstable::control::ambient;
use ringtrace::unstable::define::sync_changed_images;
use ringtrace::unstable::hook::untraced;
use ringtrace_trace::options::Options;

use crate::mono::dormant;
use crate::native::guest as native;

pub(crate) fn start() {
    attach::receive_visits(run);
}

fn run(errand: Errand, text: &str, places: &mut [Place]) -> (Answer, String) {
    let done = match errand {
        Errand::Patch | Errand::Unpatch => {
            return (native::move_doors(errand == Errand::Patch, places), String::new());
        }
        Errand::Check => untraced(|| check(text)),
        Errand::Begin | Errand::BeginAndSample => untraced(|| begin(text, errand == Errand::BeginAndSample)),
        Errand::End => untraced(|| {
            end();
            Ok(String::new())
        }),
    };
    done.map_or_else(|why| (Answer::Refused, why), |facts| (Answer::Done, facts))
}

fn check(options: &str) -> Result<String, String> {
    attach::why_not_attach().map_or(Ok(()), Err)?;
    let options = Options::parse(options).map_err(|error| error.to_string())?;
    native::check(&options).and_then(|()| dormant::check(&options))?;
    Ok(if native::has_doors() { fact::DOORS.into() } else { String::new() })
}

fn begin(address: &str, must_sample: bool) -> Result<String, String> {
    attach::why_not_attach().map_or(Ok(()), Err)?;
    // The last `record` may have been killed before it could tidy up.
    end();
    sync_changed_images();
    let attached = attach::attach(address, |options| {
        let takes_samples =
            options.sample_rate().is_some() && dormant::takes_samples().unwrap_or(must_sample);
        dormant::wake_late()?;
        native::lead_calls_here(options, takes_samples);
        Ok(takes_samples)
    });
    attached.inspect_err(|_| end())?;
    let mut facts = ambient::sample_rate().map(|_| format!("{}\n", fact::SAMPLES)).unwrap_or_default();
    if let Some(options) = ambient::options() {
        dormant::explain(&options);
        native::prepare_doors(&options, &mut facts);
    }
    Ok(facts)
}

fn end() {
    attach::detach();
    native::lead_calls_back();
}
