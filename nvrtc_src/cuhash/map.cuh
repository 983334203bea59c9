// A HashMap, a HashSet or a KeyIndex inside your own kernel. docs/kernels.md is the manual, and
// says which calls may overlap. No call synchronises a warp, so divergent code may make them all.
//
// Each ref is a kernel parameter, for which Python passes `container.ref()`.
#pragma once

#include <cuhash/descriptor.cuh>
#include <cuhash/single_write.cuh>

namespace cuhash {

// The last two change nothing, and the host's check() raises for them.
enum class Status { inserted, present, full, invalid };

template <class Value>
struct Found {
  Value value;  // zero if not found
  bool found;
};

namespace detail {

template <class Key, class Value, u64 types, bool has_values = true>
struct TableRef {
  static constexpr u64 signature = types;

  using View = TypedTable<PlainKey<Key>, Plain<Value>, has_values>;

  // Whether find() may overlap insert() or accumulate() on this target.
  static constexpr bool one_cas_per_slot = View::Bare::one_cas_per_slot;

  Descriptor* descriptor;

  // False if the container has other types or is closed. Then every call finds and changes nothing.
  CUHASH_FN bool is_valid() const { return descriptor->admits(signature); }

  CUHASH_FN bool contains(const Key& key) const { return find(key).found; }

 protected:
  CUHASH_FN Found<Value> find(const Key& key) const {
    typename View::Bare::Found entry{};
    const auto plain = bit_cast<PlainKey<Key>>(key);
    if (is_valid()) entry = view().table.find_changing(view().query(View::key_word(plain)));
    return {bit_cast<Value>(View::value_of(entry.value)), entry.present};
  }

  CUHASH_FN Status write(Write how, const Key& key, Value value) const {
    static_assert(!is_wide_key<Key>, "a kernel cannot add keys of more than 8 bytes");
    if (!is_valid()) return Status::invalid;
    const u64 tombstones = atomics::load(&view().table.counters->erased);
    const u64 usable = descriptor->usable_slots - smaller(tombstones, descriptor->usable_slots);
    const SingleWrite<View> write{
        view(),
        how,
        View::key_word(bit_cast<PlainKey<Key>>(key)),
        View::value_word(bit_cast<Plain<Value>>(value)),
        smaller(descriptor->capacity, usable),
        !one_cas_per_slot && how < Write::insert && View::identity_word(how)};
    const Outcome outcome = write.run();
    return outcome == Outcome::inserted  ? Status::inserted
           : outcome == Outcome::present ? Status::present
                                         : Status::full;
  }

  CUHASH_FN bool erase(const Key& key) const {
    const auto plain = bit_cast<PlainKey<Key>>(key);
    if (!is_valid() || !view().erase(View::key_word(plain))) return false;
    view().count_erased(1);
    return true;
  }

 private:
  CUHASH_FN View view() const {
    return {{{static_cast<Counters*>(descriptor->memory), descriptor->extent}, descriptor->seed}};
  }
};

template <Holder holder, class Key, class Value>
using ValuedRef =
    TableRef<Key, Value, key_signature<holder, PlainKey<Key>> | dtype_code<Plain<Value>>>;

template <class Key>
using KeyRef =
    TableRef<Key, i32, key_signature<Holder::set, PlainKey<Key>> | no_values_code, false>;

}  // namespace detail

template <class Key, class Value>
struct MapRef : detail::ValuedRef<detail::Holder::map, Key, Value> {
  using MapRef::TableRef::erase;
  using MapRef::TableRef::find;

  CUHASH_FN Value get(const Key& key, Value otherwise) const {
    const Found<Value> entry = find(key);
    return entry.found ? entry.value : otherwise;
  }

  CUHASH_FN Status insert(const Key& key, Value value) const {
    return this->write(Write::insert, key, value);
  }

  CUHASH_FN Status assign(const Key& key, Value value) const {
    return this->write(Write::assign, key, value);
  }

  template <Op op = Op::add>
  CUHASH_FN Status accumulate(const Key& key, Value value) const {
    static_assert(op <= Op::max || !is_float<Plain<Value>>, "bitwise operations take integers");
    return this->write(Write(op), key, value);
  }
};

template <class Key>
struct SetRef : detail::KeyRef<Key> {
  using SetRef::TableRef::erase;

  CUHASH_FN Status insert(const Key& key) const { return this->write(Write::insert, key, 0); }
};

// It cannot add keys, because their ids depend on an order that a kernel's threads do not have.
template <class Key, class Id = i64>
struct IndexRef : detail::ValuedRef<detail::Holder::index, Key, Id> {
  // The key's id, or -1.
  CUHASH_FN Id get(const Key& key) const {
    const Found<Id> entry = this->find(key);
    return entry.found ? entry.value : -1;
  }
};

}  // namespace cuhash
