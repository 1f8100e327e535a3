/* Takes a process out of its terminal's reach. */
#pragma once

/* As setsid(2): the process gets a group of its own, and has no controlling terminal. In a PBS job it stays
 * in its session, since that is how PBS knows which processes to account for, suspend and kill. */
void session_leave(void);
