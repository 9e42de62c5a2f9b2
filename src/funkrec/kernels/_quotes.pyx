"""Tells the quotes that enclose a cell from those that are part of its text."""

from libc.stdint cimport int64_t, uint8_t, uint64_t

cdef enum:
    STAND_IN = 0x1A
    BEYOND_CHANCE = 5  # rows in one cell
    NO_CLOSE = -1
    UNFINISHED = -2

# The ways to read a record, in the order tried.
cdef enum:
    STANDARD  # RFC 4180
    ONE_LINE  # the same, but no cell has a line break
    LOOSE  # quotes within a cell need not be doubled
    LITERAL  # every quote is text

cdef struct Scan:
    uint8_t* text
    int64_t size, width
    uint8_t separator
    bint is_last
    # What `split` found.
    int64_t fields
    bint has_breaks, needs_mending


cdef inline int64_t past_spaces(Scan* scan, int64_t at) noexcept nogil:
    while scan.text[at] == c" " and scan.separator != c" ":
        at += 1
    return at


cdef inline bint ends_cell(Scan* scan, int64_t at) noexcept nogil:
    return scan.text[at] == scan.separator or scan.text[at] == c"\n"


cdef inline int64_t closing(Scan* scan, int64_t at, int way, bint mend) noexcept nogil:
    """The quote that closes the one at `at`."""
    cdef const uint8_t* text = scan.text
    cdef bint has_breaks = False
    while True:
        at += 1
        while text[at] != c'"' and text[at] != c"\n":
            at += 1
        if text[at] == c"\n":
            if way != STANDARD:
                return NO_CLOSE
            if at + 1 == scan.size:
                return NO_CLOSE if scan.is_last else UNFINISHED
            has_breaks = True
        elif ends_cell(scan, past_spaces(scan, at + 1)):
            scan.has_breaks |= has_breaks
            return at
        elif way == LOOSE:
            if mend:
                scan.text[at] = STAND_IN
        elif text[at + 1] == c'"':
            at += 1
        else:
            return NO_CLOSE


cdef inline int64_t split(Scan* scan, int64_t at, int way, bint mend) noexcept nogil:
    """Count the fields of the record at `at`, and return where the next one starts."""
    cdef uint8_t* text = scan.text
    cdef int64_t opening, close
    scan.fields, scan.has_breaks, scan.needs_mending = 0, False, way == LOOSE
    while True:
        opening = past_spaces(scan, at)
        if text[opening] == c'"':
            close = NO_CLOSE if way == LITERAL else closing(scan, opening, way, False)
            if close == UNFINISHED:
                return UNFINISHED
            scan.needs_mending |= close == NO_CLOSE or opening > at
            if mend and close == NO_CLOSE:
                text[opening] = STAND_IN
            elif mend:
                closing(scan, opening, way, True)
                text[opening], text[at] = text[at], text[opening]  # parsers want it first
            at = max(at, close + 1)
        while not ends_cell(scan, at):
            at += 1
        at += 1
        scan.fields += 1
        # Giving up on too many fields keeps the time linear.
        if text[at - 1] == c"\n" or (scan.has_breaks and 0 < scan.width < scan.fields):
            return at


cdef int64_t shape(Scan* scan, int64_t at, uint64_t* numbers) noexcept nogil:
    """Count a line's fields whatever the quotes, with a bit for each that is a number."""
    cdef int64_t start
    scan.fields, numbers[0] = 0, 0
    while True:
        start = at
        while c"0" <= scan.text[at] <= c"9" or scan.text[at] == c".":
            at += 1
        if at > start and ends_cell(scan, at):
            numbers[0] |= <uint64_t>1 << scan.fields % 64
        while not ends_cell(scan, at):
            at += 1
        at += 1
        scan.fields += 1
        if scan.text[at - 1] == c"\n":
            return at


cdef int64_t rows_within(Scan* scan, int64_t at, int64_t end) noexcept nogil:
    """A record's further lines if they may be rows; 0 if they are not, and -1 if they are."""
    cdef uint64_t first, numbers
    cdef int64_t rows = 0, lines = 0, start
    at = shape(scan, at, &first)
    cdef bint is_whole = scan.fields >= scan.width
    while at < end:
        start, at = at, shape(scan, at, &numbers)
        lines += at > start + 1
        rows += scan.fields == scan.width > 1 and (not first or (first & numbers) != 0)
    # The last line of a true cell, or any line of prose, may have a row's fields by chance.
    cdef bint is_most = 2 * rows >= lines
    if rows <= (not is_whole) or not (first or is_most):
        return 0
    if is_whole and is_most and (scan.separator == c"\t" or (first and rows >= BEYOND_CHANCE)):
        return -1
    return lines


def mend(uint8_t[::1] text, uint8_t separator, int64_t width, bint is_last, bint is_trusted):
    """Overwrite the stray quotes with a stand-in, so that any CSV parser reads the rest alike.

    The text ends with a line break. Each record is read in the first way that gives it `width`
    fields; 0 stands for any number. Returns the length of the whole records, whether any changed,
    the number of lines in quoted cells that may be rows, and where the first such record is.
    """
    cdef Scan scan = Scan(&text[0], text.shape[0], width, separator, is_last, 0, False, False)
    cdef int64_t at = 0, end, rows, doubtful = 0, first_doubt = 0
    cdef bint fits, changed = False
    cdef int way
    with nogil:
        while at < scan.size:
            way, end = STANDARD, split(&scan, at, STANDARD, False)
            if end == UNFINISHED:
                break
            fits = scan.fields == width or not width
            if fits and scan.has_breaks and width and not is_trusted:
                rows = rows_within(&scan, at, end)
                fits = rows >= 0
                first_doubt = first_doubt if doubtful else at
                doubtful += max(rows, 0)
            while not fits and way < LITERAL:
                way += 1
                end = split(&scan, at, way, False)
                fits = scan.fields == width
            if scan.needs_mending or not fits:
                end = split(&scan, at, way if fits else ONE_LINE, True)
                changed |= scan.needs_mending
            at = end
    return at, changed, doubtful, first_doubt
