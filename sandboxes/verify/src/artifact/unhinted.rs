//! Deserialises with no hints of size. Some of Wasmtime's maps allocate as much as they are told to
//! expect, and a damaged file can tell them anything.

use std::fmt;

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, Error, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

pub(super) fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    T::deserialize(Unhinted(&mut postcard::Deserializer::from_bytes(bytes))).ok()
}

/// Wraps all that it hands on, so that it is there at any depth.
struct Unhinted<T>(T);

macro_rules! with_visitor {
    ($($method:ident($($name:ident: $type:ty),*))*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* visitor: V) -> Result<V::Value, T::Error> {
            self.0.$method($($name,)* Unhinted(visitor))
        }
    )*};
}

type Names = &'static [&'static str];

impl<'de, T: Deserializer<'de>> Deserializer<'de> for Unhinted<T> {
    type Error = T::Error;

    with_visitor! {
        deserialize_any() deserialize_ignored_any() deserialize_identifier() deserialize_bool()
        deserialize_i8() deserialize_i16() deserialize_i32() deserialize_i64() deserialize_i128()
        deserialize_u8() deserialize_u16() deserialize_u32() deserialize_u64() deserialize_u128()
        deserialize_f32() deserialize_f64() deserialize_char() deserialize_str() deserialize_string()
        deserialize_bytes() deserialize_byte_buf() deserialize_option() deserialize_unit()
        deserialize_seq() deserialize_map() deserialize_tuple(len: usize)
        deserialize_unit_struct(name: &'static str)
        deserialize_newtype_struct(name: &'static str)
        deserialize_tuple_struct(name: &'static str, len: usize)
        deserialize_struct(name: &'static str, fields: Names)
        deserialize_enum(name: &'static str, variants: Names)
    }

    fn is_human_readable(&self) -> bool {
        self.0.is_human_readable()
    }
}

macro_rules! leaves {
    ($($method:ident($($type:ty)?))*) => {$(leaves!(@ $method $(value: $type)?);)*};
    (@ $method:ident $($name:ident: $type:ty)?) => {
        fn $method<E: Error>(self, $($name: $type)?) -> Result<T::Value, E> {
            self.0.$method($($name)?)
        }
    };
}

macro_rules! branches {
    ($($method:ident($bound:ident))*) => {$(
        fn $method<A: $bound<'de>>(self, inner: A) -> Result<T::Value, A::Error> {
            self.0.$method(Unhinted(inner))
        }
    )*};
}

impl<'de, T: Visitor<'de>> Visitor<'de> for Unhinted<T> {
    type Value = T::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.expecting(formatter)
    }

    leaves! {
        visit_i8(i8) visit_i16(i16) visit_i32(i32) visit_i64(i64) visit_i128(i128)
        visit_u8(u8) visit_u16(u16) visit_u32(u32) visit_u64(u64) visit_u128(u128)
        visit_bool(bool) visit_f32(f32) visit_f64(f64) visit_char(char) visit_none() visit_unit()
        visit_str(&str) visit_bytes(&[u8]) visit_borrowed_str(&'de str) visit_borrowed_bytes(&'de [u8])
    }

    branches! {
        visit_some(Deserializer) visit_newtype_struct(Deserializer)
        visit_seq(SeqAccess) visit_map(MapAccess) visit_enum(EnumAccess)
    }
}

impl<'de, T: DeserializeSeed<'de>> DeserializeSeed<'de> for Unhinted<T> {
    type Value = T::Value;

    fn deserialize<D: Deserializer<'de>>(self, inner: D) -> Result<T::Value, D::Error> {
        self.0.deserialize(Unhinted(inner))
    }
}

macro_rules! with_seed {
    ($method:ident, $result:ty) => {
        fn $method<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<$result, T::Error> {
            self.0.$method(Unhinted(seed))
        }
    };
}

impl<'de, T: SeqAccess<'de>> SeqAccess<'de> for Unhinted<T> {
    type Error = T::Error;

    with_seed!(next_element_seed, Option<S::Value>);
}

impl<'de, T: MapAccess<'de>> MapAccess<'de> for Unhinted<T> {
    type Error = T::Error;

    with_seed!(next_key_seed, Option<S::Value>);
    with_seed!(next_value_seed, S::Value);
}

impl<'de, T: EnumAccess<'de>> EnumAccess<'de> for Unhinted<T> {
    type Error = T::Error;
    type Variant = Unhinted<T::Variant>;

    fn variant_seed<S: DeserializeSeed<'de>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Self::Variant), T::Error> {
        self.0.variant_seed(seed).map(|(tag, variant)| (tag, Unhinted(variant)))
    }
}

impl<'de, T: VariantAccess<'de>> VariantAccess<'de> for Unhinted<T> {
    type Error = T::Error;

    with_visitor!(tuple_variant(len: usize) struct_variant(fields: Names));

    fn unit_variant(self) -> Result<(), T::Error> {
        self.0.unit_variant()
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, T::Error> {
        self.0.newtype_variant_seed(Unhinted(seed))
    }
}
