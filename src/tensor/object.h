#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace eddyflow {

/// Anything that a running program holds by reference. The count is intrusive so that a reference
/// is one machine word, and so that an update can ask whether anyone else would see it.
class Object {
 public:
  Object() = default;
  Object(const Object& /*other*/) {}
  Object& operator=(const Object&) = delete;

  void retain() { references_.fetch_add(1, std::memory_order_relaxed); }
  void release() {
    if (references() == 1 || references_.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy();
  }
  int32_t references() const { return references_.load(std::memory_order_acquire); }

 protected:
  virtual ~Object() = default;
  virtual void destroy() { delete this; }

 private:
  friend class Buffer;
  std::atomic<int32_t> references_{1};
};

template <class T>
class Ref {
 public:
  Ref() = default;
  /// Takes over a reference that the caller holds.
  static Ref adopt(T* object) {
    Ref ref;
    ref.object_ = object;
    return ref;
  }
  static Ref share(T* object) {
    if (object != nullptr) object->retain();
    return adopt(object);
  }
  Ref(const Ref& other) : Ref(share(other.object_)) {}
  Ref(Ref&& other) noexcept : object_(other.leak()) {}
  template <class Derived>
  Ref(Ref<Derived> other) : object_(other.leak()) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() {
    if (object_ != nullptr) object_->release();
  }

  T* get() const { return object_; }
  T* operator->() const { return object_; }
  T& operator*() const { return *object_; }
  explicit operator bool() const { return object_ != nullptr; }
  template <class Derived>
  Ref<Derived> downcast() && {
    return Ref<Derived>::adopt(static_cast<Derived*>(leak()));
  }
  /// Hands the reference to the caller.
  T* leak() { return std::exchange(object_, nullptr); }

 private:
  T* object_ = nullptr;
};

template <class T, class... Args>
Ref<T> make(Args&&... args) {
  return Ref<T>::adopt(new T(std::forward<Args>(args)...));
}

}  // namespace eddyflow
