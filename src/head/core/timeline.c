#include "head/core/timeline.h"

#include "head/core/job.h"

enum {
    MAX_EVENTS = 256
}; /* past this the middle goes: the start and the end tell the most */

static void add(struct job *job, bool shown, const char *kind, char *text)
{
    JobEvent *event = wire_new(&job_event__descriptor);

    event->time_ms = job->head->now + job->head->config.wall_offset;
    event->kind = xstrdup(kind);
    event->text = text;
    if (job->events.count == MAX_EVENTS) {
        wire_free(job->events.items[MAX_EVENTS / 2]);
        VEC_REMOVE(&job->events, MAX_EVENTS / 2);
    }
    VEC_PUSH(&job->events, event);
    if (shown)
        job_to_commands(job, &(Notice){WIRE(notice), .job = job->id, .text = text}.base);
}

void timeline_note(struct job *job, const char *kind, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add(job, job->submit->verbose, kind, xvasprintf(format, args));
    va_end(args);
}

void timeline_say(struct job *job, const char *kind, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    add(job, true, kind, xvasprintf(format, args));
    va_end(args);
}

void timeline_say_failure(struct job *job, msec_t at, const char *kind, const char *format, ...)
{
    Notice notice = {WIRE(notice), .job = job->id};
    va_list args;

    va_start(args, format);
    notice.text = xvasprintf(format, args);
    va_end(args);
    if (job->attempt.started && job->attempt.cause.kind != CAUSE__KIND__NOT_STARTED) {
        notice.failed_ms = at + job->head->config.wall_offset;
        notice.ran_ms = (uint64_t)msec_max(at - job->submitted - job->queue_time, 0);
    }
    add(job, false, kind, notice.text);
    job_to_commands(job, &notice.base);
}

void timeline_clear(struct job *job)
{
    VEC_EACH (event, &job->events)
        wire_free(*event);
    VEC_CLEAR(&job->events);
}
