"""Hands tasks to threads, so that the result is that of running them one after another."""

import numpy as np

from libc.stdint cimport int64_t

from funkrec.kernels.common cimport atomic_publish, atomic_read, atomic_replace, nap, relax

cdef enum:
    FINISHED = -1
    CLAIMED = -2
    PATIENCE = 512  # looks at a task that is not ready, before a thread turns to another line
    SEARCHES = 64  # in vain, before a thread sleeps between them


cdef class Queue:
    """Each task uses two stripes, its line and its crossing, after the earlier tasks that use them.

    A thread stays on its line, whose rows are in its cache, for as long as it can.
    """

    def __init__(self, lines, crossings, Py_ssize_t stripes):
        self.lines, self.crossings = np.ascontiguousarray(lines), np.ascontiguousarray(crossings)
        self.following, self.turns = np.empty((2, len(lines)), np.int64)
        self.cursors = np.full(stripes, FINISHED, np.int64)  # each line's next task
        self.turns_done = np.zeros(stripes, np.int64)
        cdef int64_t task
        for task in range(self.lines.shape[0]):
            self.turns[task] = self.turns_done[self.crossings[task]]
            self.turns_done[self.crossings[task]] += 1
        for task in reversed(range(self.lines.shape[0])):
            self.following[task] = self.cursors[self.lines[task]]
            self.cursors[self.lines[task]] = task
        self.turns_done[:] = 0

    cdef bint is_ready(self, int64_t task) noexcept nogil:
        return atomic_read(&self.turns_done[self.crossings[task]]) == self.turns[task]

    cdef int64_t claim(self) noexcept nogil:
        """The earliest task that is ready; -1 if every line is finished or has its thread."""
        cdef int64_t line, task, earliest, searches = 0
        cdef bint is_any_left = True
        while is_any_left:
            earliest, is_any_left = -1, False
            for line in range(self.cursors.shape[0]):
                task = atomic_read(&self.cursors[line])
                is_any_left |= task >= 0
                if task >= 0 and (earliest < 0 or task < earliest) and self.is_ready(task):
                    earliest = task
            if earliest >= 0:
                if atomic_replace(&self.cursors[self.lines[earliest]], earliest, CLAIMED):
                    return earliest
            elif searches < SEARCHES:
                searches += 1
                relax()
            else:
                nap()  # the thread that is awaited may need this core
        return -1

    cdef int64_t next(self, int64_t done) noexcept nogil:
        """Take back a task that is done, or -1 at first, and give the next or -1."""
        if done >= 0:
            atomic_publish(&self.turns_done[self.crossings[done]], self.turns[done] + 1)
            if self.following[done] != FINISHED:
                for _ in range(PATIENCE):
                    if self.is_ready(self.following[done]):
                        return self.following[done]
                    relax()
            atomic_publish(&self.cursors[self.lines[done]], self.following[done])
        return self.claim()
