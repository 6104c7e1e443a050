// A loop becomes, in outline:
//
//     if no iteration is prepared:
//       run the counters alone through the next stretch of iterations, and note them
//       for each of those, on any thread: compute what is known ahead, and store it in a row
//       multiply the rows that need it by their weights
//     the rest of the body, which reads this iteration's rows
//
// So whatever is summed or appended still is, in order.

#include "base/scoped.h"
#include "ir/arithmetic.h"
#include "ir/contraction.h"
#include "ir/copier.h"
#include "ir/layout.h"
#include "ir/uses.h"
#include "passes/foresight.h"
#include "passes/passes.h"
#include "passes/work.h"

namespace eddyflow::passes {
namespace {

using ir::Builder;
using ir::Expr;
using ir::Exprs;
using ir::Instr;
using ir::Op;
using ir::Value;
using ir::Window;

// An iteration must repay its rows' way through memory, and an inner loop its stretches too.
constexpr double kMinWork = 1024;
constexpr double kMinWorkInInnerLoop = 16 * kMinWork;
constexpr double kMinWorkPerElement = 32;
// A product of more rows runs at full speed as it is.
constexpr int64_t kMaxProductRows = 4;
constexpr int64_t kMinWeights = 2048;
constexpr int64_t kMaxStretch = 4096;
constexpr int64_t kStretchElements = int64_t{1} << 17;

/// A tensor that is prepared for each iteration.
struct Row {
  const Value* value;
  /// If not null, `value` is all or the first columns of this product's left side, and is multiplied ahead too.
  const Instr* product = nullptr;
};

/// The part of a product's left side that is worth multiplying ahead, or null.
const Value* input_of(const Instr& product, const Instr& loop, const Foresight& foresight) {
  if (product.op != Op::kProduct || product.operands.size() > 2 || !is_invariant(product.operands[1], loop))
    return nullptr;
  const ir::Type& left = product.operands[0]->type;
  const ir::Type& result = product.result()->type;
  if (!left.static_size() || !result.static_size() || result.dims[0]->known() != 1 ||
      result.dims[1]->known() > kMaxProductRows)
    return nullptr;
  const Value* input = product.operands[0];
  if (!foresight.is_known(input)) {
    const Value* joined = unshaped(input);
    const ir::Values parts = ir::parts_of_concat(joined);
    if (parts.empty() || joined->def->axis != joined->type.rank() - 1 || joined->type.dims.back() != left.dims[2])
      return nullptr;
    input = parts[0];
  }
  const bool pays = input->type.dims.back()->known().value_or(0) * *result.dims[2]->known() >= kMinWeights;
  return pays && input->type.static_size() && foresight.is_known(input) && !is_invariant(input, loop) ? input : nullptr;
}

/// The heavy values that the rest of the body needs, if threads would gain by them.
std::vector<Row> heavy_rows(const Instr& loop, const Foresight& foresight) {
  std::vector<Row> rows;
  const auto need = [&](const Value* value) {
    if (foresight.is_heavy(value->def) && std::ranges::count(rows, value, &Row::value) == 0) rows.push_back({value});
  };
  double work = 0;
  for (const Instr* instr : loop.regions[1].instrs) {
    foresight.is_heavy(instr) ? void(work += likely_work(*instr)) : for_each_capture(*instr, need);
  }
  std::ranges::for_each(loop.regions[1].yields, need);
  double elements = 0;
  for (const Row& row : rows) {
    const ir::Type& type = row.value->type;
    const auto is_fixed = [&](const Value* dim) { return is_invariant(dim, loop); };
    if (type.boxed || type.rank() == kMaxRank || !std::ranges::all_of(type.dims, is_fixed)) return {};
    elements += likely_size(type.dims);
  }
  const double least =
      std::max(loop.params[0]->depth > 1 ? kMinWorkInInnerLoop : kMinWork, kMinWorkPerElement * elements);
  return work >= least ? rows : std::vector<Row>();
}

struct Outlook {
  explicit Outlook(const Instr& loop) : foresight(loop) {
    if (!foresight.counts_iterations()) return;
    double heavy_work = 0;
    double product_work = 0;
    for (const Instr* instr : loop.regions[1].instrs) {
      const Value* input = input_of(*instr, loop, foresight);
      if (input != nullptr && !foresight.is_heavy(input->def)) rows.push_back({input, instr});
      if (foresight.is_heavy(instr))
        (!rows.empty() && rows.back().product == instr ? product_work : heavy_work) += likely_work(*instr);
    }
    if (heavy_work <= product_work) return;
    if (std::vector<Row> heavy = heavy_rows(loop, foresight); !heavy.empty()) rows = std::move(heavy);
  }

  bool is_parallel() const { return rows[0].product == nullptr; }

  Foresight foresight;
  std::vector<Row> rows;
};

Window row_of(Expr rows, Expr index) { return Window::whole(rows).pick(0, index); }

class Preparer final : public ir::Copier {
 public:
  using Copier::Copier;

  void copy(const Instr& instr) override {
    if (instr.op != Op::kLoop || preparing_) return Copier::copy(instr);
    const Outlook outlook(instr);
    if (outlook.rows.empty()) return Copier::copy(instr);

    ir::Loop loop(builder, instr.spares_memory);
    Exprs params = carry(loop, instr, find(instr.operands));
    const size_t own = params.size();
    params.push_back(loop.carry(builder.index(0), {.dtype = int64}));
    for (const Row& row : outlook.rows) {
      const Expr none = new_rows(builder.index(0), row.product != nullptr ? row.product->result() : row.value);
      ir::Type type = none.type();
      type.dims[0] = nullptr;
      params.push_back(loop.carry(none, type));
    }
    finish(loop, instr, params, [&] {
      Exprs prepared(params.begin() + own + 1, params.end());
      const Expr is_ready = params[own] < prepared[0].dim(0);
      ir::Branch branch(is_ready, /*rare_else=*/true);
      const Exprs fresh = [&] {
        const Builder::Inside inside(builder, branch.arm(1));
        return prepare(instr, outlook, params);
      }();
      for (size_t i = 0; i < fresh.size(); ++i) prepared[i] = branch.join(prepared[i], fresh[i]);
      branch.finish();
      const Expr position = select(is_ready, params[own], builder.index(0));
      for (const Value* param : instr.params) bind(param, params[param->index]);
      Exprs next = rest_of_body(instr, outlook, prepared, position);
      next.push_back(position + 1);
      next.insert(next.end(), prepared.begin(), prepared.end());
      return next;
    });
  }

 private:
  Expr new_rows(Expr count, const Value* like) {
    Exprs dims = find(like->type.dims);
    dims.insert(dims.begin(), count);
    return empty(builder, like->type.dtype, dims);
  }

  template <class Test>
  void copy_those(const ir::Region& region, Test test) {
    ir::Region some;
    std::ranges::copy_if(region.instrs, std::back_inserter(some.instrs), test);
    copy_region(some);
  }

  Expr stretch(const Outlook& outlook) {
    Expr elements = builder.index(1);
    for (const Row& row : outlook.rows) {
      const Value* kept = row.product != nullptr ? row.product->result() : row.value;
      elements = elements + product(builder, find(kept->type.dims));
    }
    return min(builder.index(kStretchElements) / elements + 2, kMaxStretch);
  }

  /// Gives how many iterations the next stretch has, and then the values of each counter in those.
  Exprs count(const Instr& original, const Outlook& outlook, const ir::Values& counters, const Exprs& now) {
    const Expr limit = stretch(outlook);
    ir::Loop loop(builder);
    Exprs params{loop.carry(builder.index(0), {.dtype = int64})};
    for (const Value* counter : counters) {
      const Expr values = new_rows(limit, counter);
      params.push_back(loop.carry(values, values.type(), ir::Role::kOutput));
    }
    for (const Value* counter : counters)
      bind(counter, params.emplace_back(loop.carry(now[counter->index], counter->type)));
    const auto test = [&] {
      return ir::choose(
          params[0] < limit, [&] { return copy_region(original.regions[0])[0]; }, [&] { return builder.truth(false); });
    };
    return loop.build(params, test, [&] {
      copy_those(original.regions[1], [&](const Instr* instr) { return outlook.foresight.is_light(*instr); });
      Exprs next{params[0] + 1};
      for (const Value* counter : counters)
        next.push_back(update(params[next.size()], row_of(params[next.size()], params[0]), find(counter)));
      for (const Value* counter : counters) next.push_back(find(original.regions[1].yields[counter->index]));
      return next;
    });
  }

  Exprs prepare(const Instr& original, const Outlook& outlook, const Exprs& now) {
    const Scoped preparing(preparing_, true);
    ir::Values counters;
    std::ranges::copy_if(original.params, std::back_inserter(counters),
                         [&](const Value* param) { return outlook.foresight.is_known(param); });
    const Exprs counted = count(original, outlook, counters, now);

    ir::Loop loop(builder);
    if (outlook.is_parallel()) loop.declare_independent();
    Exprs params{loop.carry(builder.index(0), {.dtype = int64}, ir::Role::kCounter),
                 loop.carry(counted[0], {.dtype = int64}, ir::Role::kLimit)};
    for (const Row& row : outlook.rows) {
      const Expr rows = new_rows(counted[0], row.value);
      params.push_back(loop.carry(rows, rows.type(), ir::Role::kOutput));
    }
    const auto body = [&] {
      for (size_t i = 0; i < counters.size(); ++i)
        bind(counters[i], view(counted[i + 1], row_of(counted[i + 1], params[0])));
      copy_those(original.regions[1], [&](const Instr* instr) {
        return outlook.foresight.is_known(*instr) && (outlook.is_parallel() || !outlook.foresight.is_heavy(instr));
      });
      Exprs next{params[0] + 1, params[1]};
      for (const Row& row : outlook.rows)
        next.push_back(update(params[next.size()], row_of(params[next.size()], params[0]), find(row.value)));
      return next;
    };
    Exprs prepared = loop.build(params, [&] { return params[0] < params[1]; }, body);
    prepared.erase(prepared.begin(), prepared.begin() + 2);
    for (size_t i = 0; !outlook.is_parallel() && i < prepared.size(); ++i) {
      Exprs dims = find(outlook.rows[i].product->result()->type.dims);
      const Expr width = prepared[i].dims().back();
      const Expr weights = slice(find(outlook.rows[i].product->operands[1]), 1, builder.index(0), width);
      const Expr all = chained_product(reshape(prepared[i], {dims[0], counted[0] * dims[1], width}), weights);
      dims.insert(dims.begin(), counted[0]);
      prepared[i] = reshape(all, dims);
    }
    return prepared;
  }

  /// A product whose first columns have been multiplied goes on from their sums.
  Expr finish_product(const Row& row, Expr sums) {
    const Expr left = find(row.product->operands[0]);
    const Expr start = find(row.value).dims().back();
    const Expr width = left.dim(2) - start;
    if (width.known() == 0) return sums;
    const ir::Values parts = ir::parts_of_concat(unshaped(row.product->operands[0]));
    const Expr rest =
        parts.size() == 2 ? reshape(find(parts[1]), {left.dim(0), left.dim(1), width}) : slice(left, 2, start, width);
    return chained_product(rest, slice(find(row.product->operands[1]), 1, start, width), sums);
  }

  Exprs rest_of_body(const Instr& original, const Outlook& outlook, const Exprs& prepared, Expr position) {
    const auto read = [&](const Row& row) {
      const Expr rows = prepared[&row - outlook.rows.data()];
      return view(rows, row_of(rows, position));
    };
    for (const Row& row : outlook.rows) {
      if (row.product == nullptr) bind(row.value, read(row));
    }
    for (const Instr* instr : original.regions[1].instrs) {
      const Scoped site(builder.site, instr->site);
      if (const auto row = std::ranges::find(outlook.rows, instr, &Row::product); row != outlook.rows.end()) {
        bind(instr->result(), finish_product(*row, read(*row)));
      } else if (!outlook.is_parallel() || !outlook.foresight.is_heavy(instr)) {
        copy(*instr);
      }
    }
    return find(original.regions[1].yields);
  }

  bool preparing_ = false;
};

}  // namespace

void look_ahead(std::unique_ptr<ir::Program>& program) {
  const auto gains = [](const Instr& instr) { return instr.op == Op::kLoop && !Outlook(instr).rows.empty(); };
  if (ir::rewrite<Preparer>(program, gains)) eliminate_dead_code(*program);
}

}  // namespace eddyflow::passes
