/* Tells the files that were copied into a tree from the results that programs then wrote there. A copy bears
 * an agreed second in the past as its time of last change, which any write replaces. Programs such as gzip
 * hand that time on to what they write, so its fraction stands for the copy's inode and size. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

time_t copies_choose_time(void);
bool copies_mark(int fd, time_t copied);
/* Returns how many results there are. If any, `first` names one, relative to `tree`; the caller frees it. */
size_t copies_count_results(const char *tree, time_t copied, char **first);
/* Removes the copies, Python's caches, and the folders that are then empty, `tree` included. */
void copies_remove(const char *tree, time_t copied);
