// The quick way for PyTorch's CPU tensors: what kgen/runtime/interop/tensors.py does for the plainest of them, without Python.
// It asks the tensors' own Python methods, so it needs none of PyTorch's headers. Whatever is unusual goes to Python.
#pragma once
#include "native/recipe.h"

namespace {
namespace tensors {

// The items of the tuple that `Bridge.teach` hands over.
enum Item {
    tensor_type, parameter_type, dtypes, from_numpy, from_any_array, increment_version, is_grad_enabled,
    is_inference_mode, is_deterministic, is_tracing, has_mode, forward_ad, current_level, requires_grad, is_cpu, is_neg,
    is_inference, dtype, data_ptr, storage_offset, shape, stride, untyped_storage, nbytes,
};

PyObject* known = nullptr;

PyObject* item(Item which) { return PyTuple_GET_ITEM(known, which); }

struct Owned {
    PyObject* object;
    Owned(PyObject* object) : object(object) {}
    Owned(const Owned&) = delete;
    ~Owned() { Py_XDECREF(object); }
    operator PyObject*() const { return object; }
};

Owned attribute(PyObject* object, Item name) { return PyObject_GetAttr(object, item(name)); }
Owned method(PyObject* object, Item name) { return PyObject_CallMethodNoArgs(object, item(name)); }
Owned ask(Item function) { return PyObject_CallNoArgs(item(function)); }

bool is_tensor(PyObject* object) {
    PyObject* const type = reinterpret_cast<PyObject*>(Py_TYPE(object));
    return type == item(tensor_type) || type == item(parameter_type);
}

bool nothing_watches() {
    const Owned level = attribute(item(forward_ad), current_level);
    return level && PyLong_AsLong(level) < 0 && ask(is_tracing) == Py_False && ask(has_mode) == Py_False &&
           ask(is_deterministic) == Py_False;
}

// The array doesn't keep the tensor alive: the caller's arguments do.
PyObject* view_of(PyObject* tensor) {
    if (attribute(tensor, is_cpu) != Py_True || method(tensor, is_neg) != Py_False) return nullptr;
    if (attribute(tensor, requires_grad) != Py_False && ask(is_grad_enabled) != Py_False) return nullptr;
    const Owned theirs = attribute(tensor, dtype);
    auto* const ours = reinterpret_cast<PyArray_Descr*>(theirs ? PyDict_GetItemWithError(item(dtypes), theirs) : nullptr);
    if (!ours) return nullptr;
    const Owned address = method(tensor, data_ptr);
    if (!address) return nullptr;
    const Owned offset = method(tensor, storage_offset);
    if (!offset) return nullptr;
    const Owned extents = attribute(tensor, shape);
    if (!extents) return nullptr;
    const Owned steps = method(tensor, stride);
    if (!steps || PyTuple_GET_SIZE(extents.object) > NPY_MAXDIMS) return nullptr;
    const Owned storage = method(tensor, untyped_storage);
    if (!storage) return nullptr;
    const Owned held = method(storage, nbytes);
    if (!held) return nullptr;

    npy_intp lengths[NPY_MAXDIMS], strides[NPY_MAXDIMS];
    const int ndim = int(PyTuple_GET_SIZE(extents.object));
    const i64 size = PyDataType_ELSIZE(ours), start = PyLong_AsLongLong(offset);
    i64 last = start, reach;  // in elements of the storage
    bool is_empty = false;
    for (int axis = 0; axis < ndim; ++axis) {
        const i64 step = PyLong_AsLongLong(PyTuple_GET_ITEM(steps.object, axis));
        lengths[axis] = PyLong_AsSsize_t(PyTuple_GET_ITEM(extents.object, axis));
        is_empty |= lengths[axis] == 0;
        if (__builtin_mul_overflow(step, size, &strides[axis]) || __builtin_mul_overflow(step, lengths[axis] - 1, &reach) ||
            __builtin_add_overflow(last, reach, &last))
            return nullptr;
    }
    void* const data = PyLong_AsVoidPtr(address);
    const bool is_held = last < PyLong_AsLongLong(held) / size && reinterpret_cast<i64>(data) != start * size;
    if (PyErr_Occurred() || !(is_held || is_empty)) return nullptr;
    // No recipe that writes takes a read-only array, so Python gets to word the refusal.
    const bool is_writable = method(tensor, is_inference) == Py_False || (!PyErr_Occurred() && ask(is_inference_mode) == Py_True);
    if (PyErr_Occurred() || (!data && !is_writable)) return nullptr;
    Py_INCREF(ours);
    return PyArray_NewFromDescr(&PyArray_Type, ours, ndim, lengths, data ? strides : nullptr, data,
                                data && is_writable ? NPY_ARRAY_WRITEABLE : 0, nullptr);
}

// A call's arguments, with arrays in place of tensors.
struct Views {
    PyObject* const* passed;
    PyObject* objects[max_arguments];
    Py_ssize_t count = 0;

    // Whether there were tensors, and all of them plain.
    bool take(Py_ssize_t wanted) {
        bool found = false;
        for (; count < wanted; ++count) {
            objects[count] = is_tensor(passed[count]) ? view_of(passed[count]) : passed[count];
            if (!objects[count]) break;
            found |= objects[count] != passed[count];
        }
        const bool is_plain = found && count == wanted && nothing_watches();
        PyErr_Clear();
        return is_plain;
    }

    // After a call that succeeded. Turns its results into tensors, or into nulls with an exception set.
    bool finish(const Recipe& recipe, PyObject** results) const {
        bool is_well = true;
        for (Py_ssize_t index = 0; index < count && is_well; ++index)
            if (recipe.slots()[index].writes && objects[index] != passed[index])
                is_well = Owned(PyObject_CallOneArg(item(increment_version), passed[index]));
        for (i64 index = 0; index < recipe.result_count; ++index) {
            const Owned array = results[index];
            const Item wrap = PyArray_ISUSERDEF(as_array(array)) ? from_any_array : from_numpy;
            results[index] = is_well ? PyObject_CallOneArg(item(wrap), array) : nullptr;
            is_well = results[index];
        }
        for (i64 index = 0; index < recipe.result_count && !is_well; ++index) Py_CLEAR(results[index]);
        return is_well;
    }

    explicit Views(PyObject* const* passed) : passed(passed) {}
    ~Views() {
        for (Py_ssize_t index = 0; index < count; ++index)
            if (objects[index] != passed[index]) Py_DECREF(objects[index]);
    }
};

PyObject* learn(PyObject*, PyObject* items) {
    if (!known) known = Py_NewRef(items);
    Py_RETURN_NONE;
}

}  // namespace tensors
}  // namespace
