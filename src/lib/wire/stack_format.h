/* The text of Sample.stack. It has a line for each frame of the rank's first thread, innermost first. Other
 * threads and child processes follow, each as a heading that ends in a colon and indented frames. */
#pragma once

#define STACK_INDENT "    "
/* Begins a last line that says how to get better stacks. The head shows it once for all ranks. */
#define STACK_ADVICE "hint: "
