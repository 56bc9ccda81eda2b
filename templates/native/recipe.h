// How to pass arguments of one kind to one instance. kgen/runtime/cpu/op.py works a recipe out, once, and this follows it.
// Nothing here raises: arguments that a recipe doesn't fit go to Python, which converts them or says what is wrong.
#pragma once
#include "kgen/arithmetic.h"
#include "native/memory_pool.h"

namespace {

// Above the language's limits (kgen/syntax/limits.py) on arguments or results, and on their axes.
constexpr int max_arguments = 128, max_rank = 32;
constexpr int max_axes = max_arguments * max_rank;

// The axes of an argument that one axis of the body stands for.
struct Group { i64 argument, first, count; };

struct Slot {
    enum Kind : i64 { same_object, array, integer, real } kind;
    PyObject* object;  // the object itself, the array's dtype, or the scalar's type
    i64 low, high;     // an integer's range, `high` included; the bits of the least float that is too large
    i64 ndim, dense, writes;
    i64 watched;  // in a large call, narrow rows of this array should get their own instance
    i64 axes, first_group;
};

struct Result {
    PyArray_Descr* dtype;
    i64 axes, first_group;  // a group's `argument` is -1 for a plain axis
};

// Laid out by Python as consecutive 64-bit words. It keeps the objects alive.
struct Recipe {
    kg::Instance instance;
    i64 suited_from, suited_below;  // the sizes of the largest argument that the instance is for
    i64 widest, large_call, contiguous_rows;
    PyTypeObject* tuple_type;
    i64 slot_count, result_count, pair_count;

    const Slot* slots() const { return reinterpret_cast<const Slot*>(this + 1); }
    const Result* results() const { return reinterpret_cast<const Result*>(slots() + slot_count); }
    // First the pairs of groups that must agree as tuples, then those that slots and results refer to.
    const Group* groups() const { return reinterpret_cast<const Group*>(results() + result_count); }
};

struct Bound {
    kg::Argument arguments[max_arguments];
    i64 shapes[max_axes], strides[max_axes];
};

inline PyArrayObject* as_array(PyObject* object) { return reinterpret_cast<PyArrayObject*>(object); }

inline bool collapse(PyArrayObject* array, bool dense, Group group, i64& extent, i64& stride) {
    extent = 1, stride = 0;
    if (dense && group.count == 1) return extent = PyArray_DIM(array, group.first), true;
    for (i64 axis = group.first + group.count - 1; axis >= group.first; --axis) {
        const i64 length = PyArray_DIM(array, axis);
        if (!dense && length > 1) {
            const i64 step = PyArray_STRIDE(array, axis) >> __builtin_ctzll(PyArray_ITEMSIZE(array));  // it is aligned
            if (extent == 1) stride = step;
            else if (step != stride * extent) return false;
        }
        extent *= length;
    }
    return true;
}

// Python refuses the rest: see kgen/runtime/core/spans.py.
inline bool has_possible_span(PyArrayObject* array) {
    u64 span = 0, below = 0;
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
        const i64 stride = PyArray_STRIDE(array, axis);
        u64 reach;
        if (__builtin_mul_overflow(u64(PyArray_DIM(array, axis) - 1), stride < 0 ? -u64(stride) : u64(stride), &reach) || reach >> 56) return false;
        span += reach, below += stride < 0 ? reach : 0;
    }
    return span + PyArray_ITEMSIZE(array) <= 1ull << 56 && below < reinterpret_cast<u64>(PyArray_DATA(array));
}

KG_INLINE bool bind_array(const Recipe& recipe, const Slot& slot, PyObject* object, i64* shape, i64* strides, i64& elements) {
    if (!PyArray_CheckExact(object)) return false;
    PyArrayObject* const array = as_array(object);
    PyArray_Descr *const dtype = PyArray_DESCR(array), *const wanted = reinterpret_cast<PyArray_Descr*>(slot.object);
    if (dtype != wanted && (dtype->type_num != wanted->type_num || !PyArray_ISNOTSWAPPED(array))) return false;
    if (PyArray_NDIM(array) != slot.ndim || !PyArray_ISALIGNED(array) || PyArray_IS_C_CONTIGUOUS(array) != slot.dense) return false;
    const Group* const groups = recipe.groups() + slot.first_group;
    for (i64 axis = 0, axes = slot.axes; axis < axes; ++axis) {
        if (!collapse(array, slot.dense, groups[axis], shape[axis], strides[axis])) return false;
        if (shape[axis] > kg::size_limit) return false;
        elements *= shape[axis];
    }
    return elements <= kg::size_limit;
}

inline bool bind_number(const Slot& slot, PyObject* object, i64& word) {
    if (reinterpret_cast<PyObject*>(Py_TYPE(object)) != slot.object) return false;
    bool fits;
    if (slot.kind == Slot::integer) {
        int overflow;
        word = PyLong_AsLongLongAndOverflow(object, &overflow);
        fits = !overflow && slot.low <= word && word <= slot.high;
    } else {
        const f64 value = PyFloat_AsDouble(object);
        word = kg::reinterpret<i64>(value);
        fits = __builtin_fabs(value) < kg::reinterpret<f64>(slot.high) || !__builtin_isfinite(value);
    }
    if (!PyErr_Occurred()) return fits;
    PyErr_Clear();
    return false;
}

inline bool is_same(PyObject* a, PyObject* b) {
    return a == b || (PyUnicode_CheckExact(a) && PyUnicode_CheckExact(b) && PyUnicode_Compare(a, b) == 0);
}

inline bool groups_agree(const Recipe& recipe, PyObject* const* objects) {
    for (const Group* pair = recipe.groups(); pair < recipe.groups() + 2 * recipe.pair_count; pair += 2) {
        const npy_intp* const first = PyArray_DIMS(as_array(objects[pair[0].argument])) + pair[0].first;
        const npy_intp* const second = PyArray_DIMS(as_array(objects[pair[1].argument])) + pair[1].first;
        for (i64 axis = 0; axis < pair->count; ++axis)
            if (first[axis] != second[axis]) return false;
    }
    return true;
}

struct Bytes { const char *start, *stop; };

inline Bytes span_of(PyArrayObject* array) {
    Bytes span{PyArray_BYTES(array), PyArray_BYTES(array) + PyArray_ITEMSIZE(array)};
    for (int axis = 0; axis < PyArray_NDIM(array); ++axis) {
        const i64 reach = (PyArray_DIM(array, axis) - 1) * PyArray_STRIDE(array, axis);
        (reach < 0 ? span.start : span.stop) += reach;
    }
    return span;
}

// Each axis steps over all that the later ones reach. Python decides the cases that this can't.
inline bool is_nested(PyArrayObject* array) {
    i64 reach = PyArray_ITEMSIZE(array);
    for (int axis = PyArray_NDIM(array) - 1; axis >= 0; --axis) {
        const i64 length = PyArray_DIM(array, axis), step = llabs(PyArray_STRIDE(array, axis));
        if (length > 1 && step < reach) return false;
        reach += (length - 1) * step;
    }
    return true;
}

inline bool is_plainly_writable(const Recipe& recipe, i64 index, PyObject* const* objects) {
    PyArrayObject* const array = as_array(objects[index]);
    if (!PyArray_ISWRITEABLE(array) || !is_nested(array)) return false;
    const Bytes span = span_of(array);
    for (i64 other = 0; other < recipe.slot_count; ++other) {
        if (other == index || recipe.slots()[other].kind != Slot::array) continue;
        const Bytes other_span = span_of(as_array(objects[other]));
        if (span.start < other_span.stop && other_span.start < span.stop) return false;
    }
    return true;
}

// `facts` is null if no argument is frozen.
KG_INLINE bool bind(const Recipe& recipe, PyObject* const* objects, const kg::Facts* const* facts, bool trusted, Bound& bound) {
    static const i64 zeros[max_rank] = {};
    i64 axes = 0, largest = 0, longest_list = 0, width = 0;
    bool has_strided_rows = false, has_gaps_in_rows = false;
    for (i64 index = 0; index < recipe.slot_count; ++index) {
        const Slot& slot = recipe.slots()[index];
        kg::Argument& argument = bound.arguments[index];
        argument = {0, zeros, zeros, nullptr};
        if (slot.kind == Slot::array) {
            i64 elements = 1;
            if (!bind_array(recipe, slot, objects[index], bound.shapes + axes, bound.strides + axes, elements)) return false;
            if (!slot.dense && !trusted && !has_possible_span(as_array(objects[index]))) return false;
            argument = {reinterpret_cast<i64>(PyArray_DATA(as_array(objects[index]))), bound.shapes + axes, bound.strides + axes, facts ? facts[index] : nullptr};
            if (argument.facts && slot.writes) return false;
            axes += slot.axes;
            largest = kg::max(largest, elements);
            if (!slot.dense && slot.axes > 1) has_strided_rows = true, has_gaps_in_rows |= bound.shapes[axes - 1] > 1 && bound.strides[axes - 1] != 1;
            if (slot.axes == 1) longest_list = kg::max(longest_list, elements);
            if (slot.watched && bound.shapes[axes - 1] <= recipe.widest) width = kg::max(width, bound.shapes[axes - 1]);
        } else if (slot.kind == Slot::same_object) {
            if (!is_same(objects[index], slot.object)) return false;
            argument.word = slot.low;
        } else if (!bind_number(slot, objects[index], argument.word)) {
            return false;
        }
    }
    const bool wants_width = width && kg::max(largest, longest_list * width) >= recipe.large_call;
    const bool is_suited = recipe.suited_from <= largest && largest < recipe.suited_below && !wants_width;
    if (!trusted && (!is_suited || recipe.contiguous_rows != (has_strided_rows && !has_gaps_in_rows))) return false;
    for (i64 index = 0; index < recipe.slot_count && !trusted; ++index)
        if (recipe.slots()[index].writes && !is_plainly_writable(recipe, index, objects)) return false;
    return groups_agree(recipe, objects);
}

}  // namespace
