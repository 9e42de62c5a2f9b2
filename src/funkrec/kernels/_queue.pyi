from numpy import ndarray

class Queue:
    def __init__(self, lines: ndarray, crossings: ndarray, stripes: int) -> None: ...
