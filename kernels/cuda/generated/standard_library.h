// As much of the standard library as generated kernels' headers name, since NVRTC has none. What
// only host code uses is just declared.
#pragma once

#ifdef __CUDACC_RTC__

using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long;
using uintptr_t = uint64_t;
using cudaKernel_t = struct CUkern_st*;
using cudaStream_t = struct CUstream_st*;

#define UINT8_MAX 0xff
#define UINT32_MAX 0xffffffffu
#define INFINITY __int_as_float(0x7f800000)
#define _Float16 int16_t
#define __bf16 int16_t

namespace std {

using ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::cos, ::cosh, ::erf, ::erfc,
    ::exp, ::expm1, ::fabs, ::floor, ::fmax, ::fmin, ::fmod, ::log, ::log1p, ::pow, ::rint, ::sin,
    ::sinh, ::sqrt, ::tan, ::tanh;

template <typename T>
struct type_identity {
  using type = T;
};

template <typename A, typename B>
inline constexpr bool is_same_v = false;
template <typename T>
inline constexpr bool is_same_v<T, T> = true;

template <typename T>
inline constexpr bool is_integral_v = !is_same_v<T, float> && !is_same_v<T, double>;
template <typename T>
inline constexpr bool is_signed_v = T(-1) < T(0);

template <bool kCondition, typename Then, typename Else>
struct conditional : type_identity<Then> {};
template <typename Then, typename Else>
struct conditional<false, Then, Else> : type_identity<Else> {};
template <bool kCondition, typename Then, typename Else>
using conditional_t = conditional<kCondition, Then, Else>::type;

template <typename T, typename Of1, typename Of2, typename Of4, typename Of8>
using OfSameSize = conditional_t<sizeof(T) <= 2, conditional_t<sizeof(T) == 1, Of1, Of2>,
                                 conditional_t<sizeof(T) == 4, Of4, Of8>>;
template <typename T>
using make_signed_t = OfSameSize<T, int8_t, int16_t, int32_t, int64_t>;
template <typename T>
using make_unsigned_t = OfSameSize<T, uint8_t, uint16_t, uint32_t, uint64_t>;

// Of integers.
template <typename T>
struct numeric_limits {
  static constexpr T max() { return make_unsigned_t<T>(-1) >> is_signed_v<T>; }
  static constexpr T lowest() { return T(~max()); }
};

template <typename T, int kSize>
struct array {
  constexpr size_t size() const { return kSize; }
  constexpr T& operator[](size_t index) { return elements[index]; }
  T elements[kSize];
};
template <typename T, typename... Rest>
array(T, Rest...) -> array<T, 1 + sizeof...(Rest)>;

struct string_view {
  constexpr string_view(const char* text) : text(text) {}
  const char* text;
};

template <typename T>
class optional;
template <typename T>
class span;
int bit_width(uint32_t value);

}  // namespace std

#endif
