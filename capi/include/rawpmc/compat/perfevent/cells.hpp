// How the generations of PerfEvent.hpp lay out their text.

#ifndef RAWPMC_COMPAT_PERFEVENT_CELLS_HPP
#define RAWPMC_COMPAT_PERFEVENT_CELLS_HPP

#include <algorithm>
#include <iomanip>
#include <ostream>
#include <sstream>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#ifndef RAWPMC_PERFEVENT_DIALECT
#define RAWPMC_PERFEVENT_DIALECT maxik
#endif
#define RAWPMC_DIALECT(name) RAWPMC_DIALECT_EXPANDED(name)
#define RAWPMC_DIALECT_EXPANDED(name) Dialect::as_##name

namespace rawpmc_compat {

enum class Dialect { as_early, as_classic, as_maxik, as_short };
constexpr Dialect dialect = RAWPMC_DIALECT(RAWPMC_PERFEVENT_DIALECT);
constexpr bool is_short = dialect == Dialect::as_short;

// A heading, and the text under it.
typedef std::pair<std::string, std::string> Cell;
typedef std::vector<Cell> Cells;

// A zero divisor gives a NaN that prints as `nan`. That of a plain division would print as `-nan`.
inline double ratio(double dividend, double divisor) {
    return divisor > 0 ? dividend / divisor : __builtin_nan("");
}

// The short dialect makes every number a double.
template <class T>
typename std::enable_if<is_short && std::is_arithmetic<T>::value, std::string>::type text(T number) {
    const double value = static_cast<double>(number);
    std::ostringstream out;
    out << std::fixed << std::setprecision(value < 100 ? 2 : 0) << value;
    return out.str();
}

template <class T>
typename std::enable_if<!(is_short && std::is_arithmetic<T>::value), std::string>::type text(const T &value) {
    std::ostringstream out;
    out << std::fixed << std::setprecision(2) << value;
    return out.str();
}

inline void print_cell(std::ostream &heading, std::ostream &data, const Cell &cell, bool comma) {
    const size_t width = std::max(cell.first.size(), cell.second.size());
    const char *const end = comma ? ", " : " ";
    heading << std::string(width - cell.first.size(), ' ') << cell.first << end;
    data << std::string(width - cell.second.size(), ' ') << cell.second << end;
}

inline void print_cells(std::ostream &heading, std::ostream &data, const Cells &cells, bool last_comma) {
    for (const Cell &cell : cells)
        print_cell(heading, data, cell, last_comma || &cell != &cells.back());
}

// They are sorted by key, but the short dialect keeps them in the order in which they were first set.
class Parameters {
public:
    void setParam(const std::string &key, const std::string &value) {
        const auto place = std::find_if(cells_.begin(), cells_.end(), [&](const Cell &cell) {
            return is_short ? cell.first == key : cell.first >= key;
        });
        if (place != cells_.end() && place->first == key)
            place->second = value;
        else
            cells_.emplace(place, key, value);
    }

    void setParam(const std::string &key, const char *value) { setParam(key, std::string(value)); }

    template <class T>
    auto setParam(const std::string &key, const T &value) -> decltype(void(std::to_string(value))) {
        setParam(key, std::to_string(value));
    }

    void printParams(std::ostream &heading, std::ostream &data) const {
        print_cells(heading, data, cells_, true);
    }

private:
    Cells cells_;
};

} // namespace rawpmc_compat

#undef RAWPMC_DIALECT
#undef RAWPMC_DIALECT_EXPANDED

#endif
