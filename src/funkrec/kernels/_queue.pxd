from libc.stdint cimport int64_t


cdef class Queue:
    cdef const int64_t[::1] lines, crossings
    cdef int64_t[::1] following, turns, cursors, turns_done

    cdef bint is_ready(self, int64_t task) noexcept nogil
    cdef int64_t claim(self) noexcept nogil
    cdef int64_t next(self, int64_t done) noexcept nogil
