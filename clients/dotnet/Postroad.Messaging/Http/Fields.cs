using System;
using System.Collections;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Globalization;
using System.IO;
using System.Text;
#if NETFRAMEWORK
using System.Runtime.Serialization.Json;
using System.Xml;
#else
using System.Text.Json;
#endif

namespace Postroad.Messaging.Http
{
    /// <summary>A JSON object to send, which the runtime's JSON writer writes.</summary>
    internal sealed class Fields
    {
        /// <summary>Stands for null, which Mono's compiler cannot mark in a list.</summary>
        private static readonly object Nothing = new object();

        private readonly List<KeyValuePair<string, object>> fields = new List<KeyValuePair<string, object>>();

        /// <summary>Adds text, a number, a flag, bytes, another object, a list of those, or null.</summary>
        internal Fields With(string name, [AllowNull] object value)
        {
            fields.Add(new KeyValuePair<string, object>(name, value ?? Nothing));
            return this;
        }

        /// <summary>Leaves out null. A computer that is older than the field then takes the request.</summary>
        internal Fields WithAny(string name, [AllowNull] object value) => value == null ? this : With(name, value);

        public override string ToString()
        {
            var utf8 = new MemoryStream();
#if NETFRAMEWORK
            using (var writer = JsonReaderWriterFactory.CreateJsonWriter(utf8))
            {
                writer.WriteStartElement("root");
                Write(writer, this);
            }
#else
            using (var writer = new Utf8JsonWriter(utf8))
            {
                Write(writer, this);
            }
#endif
            return Encoding.UTF8.GetString(utf8.ToArray());
        }

        /// <summary>A double has a point or an exponent, which is what keeps a header's type.</summary>
        private static string Digits(object number)
        {
            var digits = string.Format(CultureInfo.InvariantCulture, number is double ? "{0:R}" : "{0}", number);
            return number is double && digits.IndexOf('.') < 0 && digits.IndexOf('E') < 0 ? digits + ".0" : digits;
        }

#if NETFRAMEWORK
        // The framework's writer takes JSON as XML, with the kind of each value in its attribute "type".
        // This ends the element that its caller has begun.
        private static void Write(XmlWriter writer, object value)
        {
            if (value is string text)
            {
                writer.WriteString(WellFormed(text));
            }
            else if (value is byte[] bytes)
            {
                writer.WriteBase64(bytes, 0, bytes.Length);
            }
            else if (value is Fields inner)
            {
                writer.WriteAttributeString("type", "object");
                foreach (var field in inner.fields)
                {
                    // The form for names that XML does not allow, which takes any other too.
                    writer.WriteStartElement("a", "item", "item");
                    writer.WriteAttributeString("item", WellFormed(field.Key));
                    Write(writer, field.Value);
                }
            }
            else if (value is IEnumerable items)
            {
                writer.WriteAttributeString("type", "array");
                foreach (var item in items)
                {
                    writer.WriteStartElement("item");
                    Write(writer, item);
                }
            }
            else if (value is bool flag)
            {
                writer.WriteAttributeString("type", "boolean");
                writer.WriteValue(flag);
            }
            else if (value == Nothing)
            {
                writer.WriteAttributeString("type", "null");
            }
            else
            {
                writer.WriteAttributeString("type", "number");
                writer.WriteString(Digits(value));
            }
            writer.WriteEndElement();
        }

        /// <summary>Half of a surrogate pair becomes U+FFFD, as it does in System.Text.Json.</summary>
        private static string WellFormed(string text) => Encoding.UTF8.GetString(Encoding.UTF8.GetBytes(text));
#else
        private static void Write(Utf8JsonWriter writer, object value)
        {
            switch (value)
            {
                case string text:
                    writer.WriteStringValue(text);
                    break;
                case byte[] bytes:
                    writer.WriteBase64StringValue(bytes);
                    break;
                case Fields inner:
                    writer.WriteStartObject();
                    foreach (var field in inner.fields)
                    {
                        writer.WritePropertyName(field.Key);
                        Write(writer, field.Value);
                    }
                    writer.WriteEndObject();
                    break;
                case IEnumerable items:
                    writer.WriteStartArray();
                    foreach (var item in items)
                    {
                        Write(writer, item);
                    }
                    writer.WriteEndArray();
                    break;
                case bool flag:
                    writer.WriteBooleanValue(flag);
                    break;
                default:
                    writer.WriteRawValue(value == Nothing ? "null" : Digits(value));
                    break;
            }
        }
#endif
    }
}
