/* The pool of host threads on which the sentry runs tasks. A thread whose task has ended is reused. */
#include <pthread.h>

#include "common/heap.h"
#include "sentry/lifecycle.h"

enum { IDLE_MAX = 16, STACK_BYTES = 256 << 10 };

struct workers {
	struct list idle;
	size_t idle_count;
};

struct worker {
	struct workers *pool;
	struct list link;
	struct sleeper sleeper;
	struct task *task;
	void (*job)(struct task *t, void *argument);
	void *argument;
	bool dismissed;
};

static void worker_idle(struct worker *w)
{
	list_prepend(&w->pool->idle, &w->link);
	w->pool->idle_count++;
}

static void *worker_main(void *arg)
{
	struct worker *w = arg;
	kernel_lock();
	core.awake++;
	for (;;) {
		while (!w->task && !w->dismissed)
			sleeper_sleep(&w->sleeper, FOREVER);
		if (w->dismissed)
			break;
		w->job(w->task, w->argument);
		w->task = NULL;
		if (w->pool->idle_count >= IDLE_MAX)
			break;
		worker_idle(w);
	}
	core.awake--;
	kfree(w);
	kernel_unlock();
	return NULL;
}

static int start_thread(struct worker *w)
{
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	int err = pthread_create(&thread, &attributes, worker_main, w);
	pthread_attr_destroy(&attributes);
	return err;
}

struct worker *worker_reserve(struct workers *pool)
{
	struct worker *w = list_first(&pool->idle, struct worker, link);
	if (w) {
		list_remove(&w->link);
		pool->idle_count--;
		return w;
	}
	w = kalloc(sizeof *w);
	if (!w)
		return NULL;
	w->pool = pool;
	if (!UNLOCKED(start_thread(w)))
		return w;
	kfree(w);
	return NULL;
}

void worker_call(struct worker *w, struct task *t, void (*job)(struct task *t, void *argument),
		 void *argument)
{
	w->task = t;
	w->job = job;
	w->argument = argument;
	sleeper_wake(&w->sleeper);
}

static void run_task(struct task *t, void *unused)
{
	task_run(t);
	task_put(t);
}

void worker_start(struct worker *w, struct task *t)
{
	if (t)
		worker_call(w, task_get(t), run_task, NULL);
	else
		worker_idle(w);
}

void workers_shrink(struct workers *pool)
{
	while (pool->idle_count > 1) {
		struct worker *w = worker_reserve(pool);
		w->dismissed = true;
		sleeper_wake(&w->sleeper);
	}
}

/* libc's first thread makes calls that lockdown forbids, so one is started here. */
struct workers *workers_new(void)
{
	struct workers *pool = kalloc(sizeof *pool);
	struct worker *first = pool ? worker_reserve(pool) : NULL;
	if (!first) {
		kfree(pool);
		return NULL;
	}
	worker_idle(first);
	return pool;
}
