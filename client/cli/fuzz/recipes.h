// How to draw a call of each family of ops, and of the ops whose inputs are particular. A recipe
// need only be legal most of the time.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "client/cli/fuzz/draft.h"

namespace opserve::fuzz {

using Recipe = void (*)(Draft&);

struct RecipeEntry {
  // Of ops, with spaces between them, or "family:" and the name of one.
  std::string_view names;
  Recipe recipe;
};

std::vector<RecipeEntry> ArithmeticRecipes();
std::vector<RecipeEntry> FusedRecipes();
std::vector<RecipeEntry> MatrixRecipes();
std::vector<RecipeEntry> RecurrentRecipes();
std::vector<RecipeEntry> ShapeRecipes();
std::vector<RecipeEntry> SignalRecipes();
std::vector<RecipeEntry> WindowRecipes();

// Whether the schema gives the axes of the op's inputs, from which FromAxes draws.
bool HasAxes(const client::OpInfo& op);
void FromAxes(Draft& d);

// The op's own, FromAxes or its family's, in that order. Null if none applies, as for a plugin's
// op.
Recipe FindRecipe(const client::OpInfo& op);

// Whether it only runs other ops, as If and Vjp do.
bool RunsOtherOps(const client::OpInfo& op);

// Some ops give as many outputs as their inputs call for, which a refusal of another number tells.
std::optional<int> OutputCountFrom(std::string_view refusal);

// Guesses from what the op says about its inputs and attributes.
void GuessCall(Draft& d);

// Call::magnitude for a sum of `terms` values of the default range, or of products of two.
double SumMagnitude(int64_t terms);
double ProductMagnitude(int64_t terms);

}  // namespace opserve::fuzz
