// Whether a type of ours can stand in for one of CANN's. C++, because C cannot take a function type apart.
#pragma once
#include <cstddef>
#include <string_view>
#include <type_traits>

// Specialised for each struct that counterparts.yaml pairs.
template <class Ours>
struct counterpart {
    using type = Ours;
};

// We pass enums as int.
template <class Ours, class Real>
concept enum_as_int = std::is_same_v<Ours, int> && std::is_enum_v<Real> && sizeof(Real) == sizeof(int);

template <class Ours, class Real>
struct agree
    : std::bool_constant<std::is_same_v<typename counterpart<Ours>::type, Real> || enum_as_int<Ours, Real>> {
};

template <class Ours, class Real>
struct agree<Ours *, Real *>
    : std::bool_constant<std::is_const_v<Ours> == std::is_const_v<Real> &&
                         agree<std::remove_const_t<Ours>, std::remove_const_t<Real>>::value> {};

template <class Ours, class Real, std::size_t count>
struct agree<Ours[count], Real[count]> : agree<Ours, Real> {};

template <class OurResult, class... Ours, class RealResult, class... Real>
requires(sizeof...(Ours) == sizeof...(Real)) struct agree<OurResult(Ours...), RealResult(Real...)>
    : std::conjunction<agree<OurResult, RealResult>, agree<Ours, Real>...> {
};

constexpr bool equal(long long ours, long long real) { return ours == real; }
constexpr bool equal(const char *ours, const char *real) { return std::string_view(ours) == real; }

#define CHECK_FUNCTION(result, name, parameters, ...) \
    static_assert(agree<result parameters, decltype(name)>::value, "the signature of " #name " differs");

#define CHECK_CONSTANT(ours, real) static_assert(equal(ours, real), "the value of " #ours " differs");

#define CHECK_SIZE(ours, real)                                                    \
    static_assert(sizeof(ours) == sizeof(real) && alignof(ours) == alignof(real), \
                  "the size of " #ours " differs");

#define CHECK_FIELD(ours, field, real, real_field)                                     \
    static_assert(offsetof(ours, field) == offsetof(real, real_field) &&               \
                      agree<decltype(ours::field), decltype(real::real_field)>::value, \
                  "the place or type of " #ours "." #field " differs");
