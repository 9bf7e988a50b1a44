//! Native stacks without frame pointers.
