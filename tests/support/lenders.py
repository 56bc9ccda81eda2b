"""Arrays that speak one protocol and nothing else."""


class ByDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class ByInterface:
    def __init__(self, array):
        self.array, self.__array_interface__ = array, array.__array_interface__


class ByStruct:
    def __init__(self, array):
        self.array, self.__array_struct__ = array, array.__array_struct__
