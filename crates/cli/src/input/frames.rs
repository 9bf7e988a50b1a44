//! The flags that say how frames are shown.

use ringtrace_analysis::Config;

#[derive(clap::Args, Clone, Copy, Debug, Default)]
pub struct Frames {
    /// Show the frames of standard libraries in the stacks of allocations and samples
    #[arg(long)]
    pub library_frames: bool,
    /// Leave long C++ and Rust names whole
    #[arg(long)]
    pub full_names: bool,
}

impl Frames {
    pub fn applied_to(self, mut config: Config) -> Config {
        config.heap.library_frames = self.library_frames;
        config
    }
}
